package testbed

import (
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// BuildConfig adds the addresses and accounts of source and target to partial. Keys that partial
// sets under `mysql` or `tarantool` take precedence, so `mysql: {port: 4000}` connects the daemon
// through a proxy.
func BuildConfig(source *MySQL, target *Tarantool, partial string) (string, error) {
	connections := fmt.Sprintf("mysql: {host: %[1]s, port: %[2]d, user: %[4]s, password: %[5]s}\n"+
		"tarantool: {host: %[3]q, user: %[4]s, password: %[5]s}", Host, source.Port, target.GetAddress(), User, Password)
	var base, overrides yaml.Node
	if err := yaml.Unmarshal([]byte(connections), &base); err != nil {
		return "", err
	}
	if err := yaml.Unmarshal([]byte(partial), &overrides); err != nil {
		return "", fmt.Errorf("the daemon's configuration: %w", err)
	}
	if len(overrides.Content) > 0 {
		mergeNodes(base.Content[0], overrides.Content[0])
	}
	text, err := yaml.Marshal(&base)
	return string(text), err
}

// mergeNodes works on nodes, so that scalars keep their literal text and keys their order.
func mergeNodes(base, overrides *yaml.Node) {
	if base.Kind != yaml.MappingNode || overrides.Kind != yaml.MappingNode {
		*base = *overrides
		return
	}
	values := map[string]*yaml.Node{}
	for i := 0; i < len(base.Content); i += 2 {
		values[base.Content[i].Value] = base.Content[i+1]
	}
	for i := 0; i < len(overrides.Content); i += 2 {
		key := overrides.Content[i]
		value := overrides.Content[i+1]
		if old := values[key.Value]; old != nil {
			mergeNodes(old, value)
		} else {
			base.Content = append(base.Content, key, value)
		}
	}
}

// FormatTargets returns the line of a partial configuration that replaces tarantool.host by targets, keyed by name.
func FormatTargets(targets map[string]*Tarantool) string {
	text := "\ntarantool:\n  host: ''\n  targets:\n"
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		text += fmt.Sprintf("    %s: %q\n", name, targets[name].GetAddress())
	}
	return text
}
