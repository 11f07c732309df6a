package config

import (
	"reflect"
	"strings"
)

// IsEqualIgnoringLines reports whether c and other have the same settings, wherever they are in the file.
func (c *Config) IsEqualIgnoringLines(other *Config) bool {
	return isEqualIgnoringLines(reflect.ValueOf(c), reflect.ValueOf(other))
}

// isEqualIgnoringLines is reflect.DeepEqual without the fields whose names end in Line. The values have no cycles.
func isEqualIgnoringLines(a, b reflect.Value) bool {
	if !a.IsValid() || !b.IsValid() || a.Type() != b.Type() {
		return !a.IsValid() && !b.IsValid()
	}
	isEqual := true
	switch a.Kind() {
	case reflect.Pointer, reflect.Interface:
		return isEqualIgnoringLines(a.Elem(), b.Elem())
	case reflect.Struct:
		for field := range a.Type().Fields() {
			isLine := strings.HasSuffix(field.Name, "Line")
			isEqual = isEqual && (isLine || isEqualIgnoringLines(a.FieldByIndex(field.Index), b.FieldByIndex(field.Index)))
		}
	case reflect.Slice:
		isEqual = a.Len() == b.Len()
		for i := range a.Len() {
			isEqual = isEqual && isEqualIgnoringLines(a.Index(i), b.Index(i))
		}
	case reflect.Map:
		isEqual = a.Len() == b.Len()
		for key, element := range a.Seq2() {
			isEqual = isEqual && isEqualIgnoringLines(element, b.MapIndex(key))
		}
	default:
		return a.Equal(b)
	}
	return isEqual
}
