package config

import "reflect"

// A struct with `key` tags declares a section of the configuration. To add a key, add a tagged field:
// its type selects the syntax (see parseScalar), and the codec, the variable and the suggestions follow.
const (
	keyTag = "key"
	// nameKey tags the field that receives a user-chosen name. The configuration file has a map
	// from that name where the Go type is a slice of such structs.
	nameKey = "@"
	// shorthandKey tags the field that receives a value written in place of the section's map.
	shorthandKey = "="
)

// listKeys returns the keys of a section in declaration order, and their types. Other types have none.
func listKeys(section reflect.Type) (keys []string, types map[string]reflect.Type) {
	if section.Kind() != reflect.Struct {
		return nil, nil
	}
	types = map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(section) {
		key := field.Tag.Get(keyTag)
		if key != "" {
			keys = append(keys, key)
			types[key] = field.Type
		}
	}
	return keys, types
}

// findScalarType returns the type that a single value has when written for target, or nil if target needs a map.
func findScalarType(target reflect.Type) reflect.Type {
	switch target.Kind() {
	case reflect.Slice:
		if _, types := listKeys(target.Elem()); types[nameKey] != nil {
			return nil
		}
		return findScalarType(target.Elem())
	case reflect.Struct:
		_, types := listKeys(target)
		return types[shorthandKey]
	default:
		return target
	}
}
