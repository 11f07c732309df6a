package main

import (
	"fmt"
	"strings"

	site "github.com/replicatord/replicatord/configs/demo"
	"github.com/replicatord/replicatord/test/testbed"
)

// getTargetName returns the name of the target at index, or singleName if it is the only one.
func (d *demo) getTargetName(index int, singleName string) string {
	if len(d.targets) == 1 {
		return singleName
	}
	return fmt.Sprint("cache", index+1)
}

func (d *demo) startTargets() (err error) {
	for i := range d.targets {
		d.printLine("Starting an empty %s.", strings.TrimSuffix("Tarantool, "+d.getTargetName(i, ""), ", "))
		d.targets[i], err = testbed.StartTarantool(testbed.TarantoolOptions{Init: site.TarantoolInit})
		if err != nil {
			return err
		}
		d.processes = append(d.processes, d.targets[i])
	}
	return nil
}

// formatTargets returns the configuration of tarantool.targets, or "" for a single target.
func (d *demo) formatTargets() string {
	if len(d.targets) == 1 {
		return ""
	}
	targets := map[string]*testbed.Tarantool{}
	for i, target := range d.targets {
		targets[d.getTargetName(i, "")] = target
	}
	return testbed.FormatTargets(targets)
}

// showOutage restarts the last of several targets with no data, and shows that it is loaded again.
func (d *demo) showOutage() error {
	if len(d.targets) == 1 {
		return nil
	}
	const statement = "UPDATE dating.locations SET city = 'Braga' WHERE user_id = 1"
	last := len(d.targets) - 1
	d.printLine("\nKilling %s, deleting its data and starting it again. The other copies keep streaming.", d.getTargetName(last, ""))
	if err := d.targets[last].DeleteData(); err != nil {
		return err
	}
	d.printLine("mysql> %s", statement)
	if err := d.source.Exec(statement); err != nil {
		return err
	}
	if err := d.targets[last].Start(); err != nil {
		return err
	}
	if err := d.waitForSync(); err != nil {
		return err
	}
	return d.printExpressions("box.space.users:len()", "box.space.users:get(1)", "box.space.cards:get(1)")
}
