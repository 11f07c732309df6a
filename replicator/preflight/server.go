package preflight

import (
	"fmt"
	"strconv"
	"time"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/source"
)

// shortRetention is the binlog retention that a weekend outage of the daemon can exceed.
const shortRetention = 72 * time.Hour

// CheckServer makes only the checks of the source's settings. An error means that the connection failed.
func CheckServer(cfg *config.Config, conn *source.Conn) (*Report, error) {
	c := &checker{Input: Input{Config: cfg, Source: conn}, Report: new(Report)}
	return c.Report, c.checkServer()
}

func (c *checker) checkServer() error {
	settings, err := c.Source.ReadSettings()
	if err != nil {
		return err
	}
	c.Settings = settings
	addProblem := func(err error) { c.ServerProblems = append(c.ServerProblems, err) }
	_, err = c.Source.GetBinlogEnd()
	if errorclass.IsPermanent(err) {
		addProblem(err)
	} else if err != nil {
		return err
	}
	if format := c.Settings["binlog_format"]; format != "ROW" {
		addProblem(fmt.Errorf("binlog_format is %s, so some changes are logged without their rows; run SET GLOBAL binlog_format = 'ROW', and put it in my.cnf", format))
	}
	if id := c.Config.MySQL.ServerID; id != 0 && id == c.Source.Server.ServerID {
		addProblem(fmt.Errorf("mysql.server_id is %d, which is the source's own; choose another, or remove the setting", id))
	}
	err = c.Source.CheckChangesAreLogged(settings)
	if source.IsTableError(err) {
		c.LoggingError = err
		addProblem(err)
	} else if err != nil {
		return err
	}
	if image := c.Settings["binlog_row_image"]; image != "FULL" {
		c.addWarning("binlog_row_image is %s, so some rows must be read from their tables; SET GLOBAL binlog_row_image = 'FULL' is faster", image)
	}
	if !c.Settings.IsCrashSafe() {
		c.addWarning("a crash of the source can leave its binlog and tables inconsistent, so every space is resynced after one; sync_binlog = 1 and innodb_flush_log_at_trx_commit = 1 prevent that")
	}
	retention, variable := c.getBinlogRetention()
	if retention > 0 && retention < shortRetention {
		c.addWarning("the source keeps its binlog for %s, and a longer outage causes a resync of every space; raise %s", retention, variable)
	}
	return nil
}

// getBinlogRetention returns the retention period, and the variable that sets it.
func (c *checker) getBinlogRetention() (time.Duration, string) {
	const secondsVariable, daysVariable = "binlog_expire_logs_seconds", "expire_logs_days"
	if seconds, _ := strconv.ParseFloat(c.Settings[secondsVariable], 64); seconds > 0 {
		return time.Duration(seconds) * time.Second, secondsVariable
	}
	days, _ := strconv.ParseFloat(c.Settings[daysVariable], 64)
	return time.Duration(days*24) * time.Hour, daysVariable
}
