package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/internal/suggest"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

var pseudoColumns = []string{mapping.TableNameColumn, mapping.DatabaseNameColumn, mapping.SourceNameColumn}

type mappingSettings struct {
	Database   identifier       `key:"database"`
	Table      identifier       `key:"table"`
	Space      spaceReference   `key:"space"`
	Columns    []columnSettings `key:"columns"`
	KeyFields  []fieldNumber    `key:"key_fields"`
	Where      string           `key:"where"`
	InsertCall string           `key:"insert_call"`
	UpdateCall string           `key:"update_call"`
	DeleteCall string           `key:"delete_call"`
}

type columnSettings struct {
	Shorthand identifier       `key:"="`
	Name      identifier       `key:"name"`
	As        identifier       `key:"as"`
	Path      string           `key:"path"`
	Type      fieldType        `key:"type"`
	Field     *fieldNumber     `key:"field"`
	Key       bool             `key:"key"`
	OnNull    *mapping.Literal `key:"on_null"`
}

func buildMappings(r *report, mappings []mappingSettings) []mapping.Spec {
	var specs []mapping.Spec
	for i, s := range mappings {
		if r.isFull() {
			break
		}
		spec := s.buildSpec(r, appendPathIndex("mappings", i))
		if i == 0 {
			r.requireValue("mappings[0].space", "space: users")
		} else if spec.Space == "" {
			spec.Space = specs[i-1].Space
		}
		specs = append(specs, spec)
	}
	return specs
}

func (s mappingSettings) buildSpec(r *report, path string) mapping.Spec {
	r.requireValue(path+".database", "database: app")
	r.requireValue(path+".table", "table: users")
	r.requireValue(path+".columns", "columns: [id, login]")
	spec := mapping.Spec{
		Line:       r.getLine(path),
		Pattern:    schema.Pattern{Database: string(s.Database), Table: string(s.Table)},
		Space:      string(s.Space),
		Columns:    make([]mapping.Column, len(s.Columns)),
		Where:      strings.TrimSpace(s.Where),
		InsertCall: s.InsertCall,
		UpdateCall: s.UpdateCall,
		DeleteCall: s.DeleteCall,
	}
	for i, column := range s.Columns {
		spec.Columns[i] = column.buildColumn(r, appendPathIndex(path+".columns", i))
	}
	for i, field := range s.KeyFields {
		if slices.Contains(spec.KeyFields, int(field)) {
			r.addError(appendPathIndex(path+".key_fields", i), "repeats field %d; give each key column a different field", field)
			continue
		}
		spec.KeyFields = append(spec.KeyFields, int(field))
	}
	if len(spec.Columns) > 0 && len(spec.KeyFields) > len(spec.Columns) {
		r.addError(path+".key_fields", "has %d fields for %d columns; list the key's columns first in columns", len(spec.KeyFields), len(spec.Columns))
	}
	return spec
}

func (s columnSettings) buildColumn(r *report, path string) mapping.Column {
	if s.Shorthand == "" {
		r.requireValue(path+".name", "name: login")
	}
	column := mapping.Column{
		Line:   r.getLine(path),
		Name:   string(cmp.Or(s.Shorthand, s.Name)),
		As:     string(s.As),
		Path:   s.Path,
		Type:   string(s.Type),
		Key:    s.Key,
		OnNull: s.OnNull,
	}
	if s.Field != nil {
		column.Field = new(int(*s.Field))
	}
	if s.Path != "" && s.Path[0] != '$' {
		r.addError(path+".path", "does not start with $; write it as in $.a.b[1]")
	}
	isPseudoColumn := slices.Contains(pseudoColumns, column.Name)
	switch {
	case column.Name == "*":
		r.addError(path, "cannot be *, because fields must keep their numbers; list the columns, or generate the list with replicatord init")
	case isPseudoColumn && s.Path != "":
		r.addError(path, "has a path, but %s is not a document; remove path", column.Name)
	case !isPseudoColumn && s.Key:
		r.addError(path, "has key: true, which only %s accept; use key_fields for a key other than the primary key%s",
			strings.Join(pseudoColumns, ", "), suggest.FormatHint(column.Name, pseudoColumns))
	}
	return column
}
