package preflight

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/source"
)

// checkScanHost makes the checks of mysql.scan_host that each chunk of a snapshot makes. A lag is only a warning.
func (i *Inspection) checkScanHost(ctx context.Context) {
	settings, hasScanHost := i.Config.MySQL.GetScanHostSettings()
	if !hasScanHost {
		return
	}
	err := source.WrapReplicaError(settings.GetAddress(), i.checkReplica(ctx, settings))
	if errors.As(err, new(source.WaitError)) {
		i.addWarning("%s, and each chunk of a snapshot waits for it", err)
	} else if err != nil {
		i.Problems = append(i.Problems, err)
	}
}

func (i *Inspection) checkReplica(ctx context.Context, settings config.MySQL) error {
	conn, err := source.Dial(ctx, settings)
	if err != nil {
		return err
	}
	defer conn.Close()
	replica := source.Replica{Conn: conn, Source: i.Source}
	waitErr := replica.WaitForSource(ctx, time.Second)
	if waitErr != nil && !errors.As(waitErr, new(source.WaitError)) {
		return waitErr
	}
	if err := cmp.Or(replica.CheckErrantTransactions(), waitErr); err != nil {
		return err
	}
	for _, space := range i.AllSpaces {
		for _, table := range space.Tables {
			if !source.CanReplicaServe(table) {
				i.addWarning("%s is read from the source and not from mysql.scan_host, which serves only InnoDB tables outside the system databases", table.FormatName())
			} else if err := replica.CheckTable(table); err != nil {
				return err
			}
		}
	}
	return nil
}
