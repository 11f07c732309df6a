package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	site "github.com/replicatord/replicatord/configs/demo"
	"github.com/replicatord/replicatord/test/testbed"
)

// showChanges writes to three tables, and prints one member's tuple after each write.
func (d *demo) showChanges() error {
	const tuple = "box.space.users:get(1)"
	const position = "box.space.ReplicationLog:select()"
	d.printLine("")
	if err := d.printExpressions("replicatord.is_readable('users', {max_lag = 5})", "box.space.users:len()", tuple, position); err != nil {
		return err
	}
	return d.showStatements([]string{
		"UPDATE dating.locations SET city = 'Faro', latitude = 37.02, longitude = -7.93 WHERE user_id = 1",
		"INSERT INTO dating.subscriptions (user_id, plan, paid_until) VALUES (1, 'gold', '2040-01-01')",
		"DELETE FROM dating.profiles WHERE user_id = 1",
	}, tuple, position)
}

// showCard prints the query of the profile card, and one member's card after a write to each kind of table.
func (d *demo) showCard() error {
	const card = "box.space.cards:get(1)"
	d.printLine("\nThe space `cards` equals this query:\n\n%s\n", site.GetCardQuery())
	if err := d.printExpressions("replicatord.is_readable('cards', {max_lag = 5})", card); err != nil {
		return err
	}
	return d.showStatements([]string{
		"INSERT INTO dating.photos (user_id, url) VALUES (1, 'beach.jpg')",
		"INSERT INTO dating.boosts (user_id, kind, ends_at) VALUES (1, 'travel', NOW() + INTERVAL 1 HOUR)",
		"UPDATE dating.countries SET name = 'Portuguese Republic' WHERE code = 'PT'",
	}, card)
}

// showStatements executes each of statements on the source, and prints expressions once it is applied.
func (d *demo) showStatements(statements []string, expressions ...string) error {
	for _, statement := range statements {
		d.printLine("\nmysql> %s", statement)
		if err := d.source.Exec(statement); err != nil {
			return err
		}
		if err := d.waitForSync(); err != nil {
			return err
		}
		if err := d.printExpressions(expressions...); err != nil {
			return err
		}
	}
	return nil
}

// printExpressions prints Lua expressions and their values on each target, as a console would.
func (d *demo) printExpressions(expressions ...string) error {
	for _, expression := range expressions {
		for i, target := range d.targets {
			value, err := evalAsJSON(target, expression)
			if err != nil {
				return err
			}
			d.printLine("%s> %s\n  %s", d.getTargetName(i, "tarantool"), expression, value)
		}
	}
	return nil
}

func evalAsJSON(target *testbed.Tarantool, expression string) (string, error) {
	results, err := target.Eval("return require('json').encode((" + expression + "))")
	if err != nil {
		return "", err
	}
	return fmt.Sprint(results...), nil
}

// generateLoad simulates visits until ctx is done, and periodically prints the binlog positions.
func (d *demo) generateLoad(ctx context.Context) error {
	d.printLine("\nMembers now visit, and like each other. Ctrl-C ends the demo.")
	writes := time.Tick(5 * time.Millisecond)
	reports := time.Tick(2 * time.Second)
	for transactionCount := 0; ; {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case <-writes:
			err = d.simulateVisit()
			transactionCount++
		case <-reports:
			err = d.printPositions(transactionCount)
		}
		if err != nil {
			return err
		}
	}
}

// simulateVisit is one transaction: a member comes online and likes another.
func (d *demo) simulateVisit() error {
	visitor := 1 + rand.IntN(site.MemberCount)
	liked := 1 + rand.IntN(site.MemberCount)
	return d.source.Exec(
		"BEGIN",
		fmt.Sprintf("UPDATE dating.presence SET online = 1, last_seen = NOW(), visits = visits + 1 WHERE user_id = %d", visitor),
		fmt.Sprintf("UPDATE dating.counters SET likes_sent = likes_sent + 1 WHERE user_id = %d", visitor),
		fmt.Sprintf("UPDATE dating.counters SET likes_received = likes_received + 1 WHERE user_id = %d", liked),
		"COMMIT",
	)
}

func (d *demo) printPositions(transactionCount int) error {
	if !d.daemon.IsRunning() {
		return fmt.Errorf("replicatord has exited:\n%s", d.daemon.ReadLogTail())
	}
	end, err := d.source.GetPosition()
	if err != nil {
		return err
	}
	var applied []string
	for _, target := range d.targets {
		position, err := evalAsJSON(target, "box.space.ReplicationLog:get(0)")
		if err != nil {
			return err
		}
		applied = append(applied, position)
	}
	d.printLine("%7d transactions   MySQL is at %s:%d   ReplicationLog holds %s", transactionCount, end.File, end.Offset, strings.Join(applied, " "))
	return nil
}
