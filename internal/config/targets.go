package config

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/replicatord/replicatord/internal/suggest"
)

const (
	targetsPath = "tarantool.targets"
	// maxTargetCount bounds the connections that a daemon opens to the source.
	maxTargetCount = 256
)

var targetNamePattern = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]{0,63}$`)

type targetSettings struct {
	Name identifier `key:"@"`
	URIs uriList    `key:"="`
}

// buildTargets returns either the endpoints of `host`, or the targets.
func (s tarantoolSettings) buildTargets(r *report) ([]Endpoint, []Target) {
	account := Endpoint{User: string(s.User)}
	account.Password, account.PasswordFile = s.resolvePassword(r, selectPasswordPath(r, "tarantool"))
	if !r.isSet(targetsPath) {
		r.requireValue("tarantool.host", `host: "127.0.0.1:3301"`)
		return s.buildEndpoints(r, "tarantool.host", s.Host, account), nil
	}
	if r.isSet("tarantool.host") {
		r.addError("tarantool.host", "contradicts tarantool.targets; keep only one of them")
	}
	if len(s.Targets) == 0 || len(s.Targets) > maxTargetCount {
		r.addError(targetsPath, `must have 1 to %d entries, as in targets: {cache1: "10.0.0.1:3301"}`, maxTargetCount)
		return nil, nil
	}
	var targets []Target
	for i, target := range s.Targets {
		path := appendPathIndex(targetsPath, i)
		// Between braces, a comma in a password turns the rest of it into names, so these errors quote none.
		switch {
		case !targetNamePattern.MatchString(string(target.Name)):
			r.addAtLine(r.getLine(path), "a name in tarantool.targets is invalid; use up to 64 letters, digits and the characters _ . -")
		case !r.isSet(path) || !r.isSet(joinPath(path, shorthandKey)):
			r.addAtLine(r.getLine(path), `an entry of tarantool.targets has no address; write name: "host:port", or name: ["host1:port", "host2:port"]`)
		default:
			endpoints := s.buildEndpoints(r, joinPath(path, shorthandKey), target.URIs, account)
			targets = append(targets, Target{Name: string(target.Name), Endpoints: endpoints})
		}
	}
	return nil, targets
}

// HasNamedTargets reports whether the configuration file has tarantool.targets instead of tarantool.host.
func (c *Config) HasNamedTargets() bool {
	return c.Tarantool.Targets != nil || c.Tarantool.TargetName != ""
}

// ListTargets returns a configuration for each target, with only that one.
func (c *Config) ListTargets() []*Config {
	if c.Tarantool.Targets == nil {
		return []*Config{c}
	}
	var configs []*Config
	for _, target := range c.Tarantool.Targets {
		narrowed := *c
		narrowed.Tarantool.Targets = nil
		narrowed.Tarantool.TargetName = target.Name
		narrowed.Tarantool.Endpoints = target.Endpoints
		configs = append(configs, &narrowed)
	}
	return configs
}

// SelectTargets returns the configuration with only the targets in names. With no names, it keeps all.
func (c *Config) SelectTargets(names []string) (*Config, error) {
	if len(names) == 0 {
		return c, nil
	}
	if c.Tarantool.Targets == nil {
		return nil, fmt.Errorf("%s has tarantool.host, which has no name; remove --target", c.Path)
	}
	var knownNames []string
	for _, target := range c.Tarantool.Targets {
		knownNames = append(knownNames, target.Name)
	}
	for _, name := range names {
		if !slices.Contains(knownNames, name) {
			return nil, fmt.Errorf("%s has no target %q%s", c.Path, name, suggest.FormatHint(name, knownNames))
		}
	}
	narrowed := *c
	narrowed.Tarantool.Targets = slices.DeleteFunc(slices.Clone(c.Tarantool.Targets), func(target Target) bool { return !slices.Contains(names, target.Name) })
	return &narrowed, nil
}

// WrapTargetError adds the name of the configuration's target, if it has one, to err, which may be nil.
func (c *Config) WrapTargetError(err error) error {
	if err == nil || c.Tarantool.TargetName == "" {
		return err
	}
	return fmt.Errorf("target %s: %w", c.Tarantool.TargetName, err)
}
