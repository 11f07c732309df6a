package torture

import (
	"fmt"
	"strconv"
)

// listCascadeFeatures returns foreign keys whose columns have no configured index in the space.
func listCascadeFeatures() featureList {
	return featureList{
		newUnmappedForeignKeyFeature(), newTextForeignKeyFeature(), newGrandparentFeature(), newSelfReferenceFeature(), newSetNullFeature(),
	}
}

const cascadeActions = "ON DELETE CASCADE ON UPDATE CASCADE"

// newChildTable returns a table with the columns id, parent_id and amount.
func newChildTable(name, parentName, actions string) table {
	parentID := column{"parent_id", func(random randomSource) string {
		if random.isOneIn(5) {
			return "NULL"
		}
		return strconv.Itoa(random.pickSessionKey(keysPerSession))
	}}
	definition := fmt.Sprintf("(id INT PRIMARY KEY, parent_id INT, amount INT, FOREIGN KEY (parent_id) REFERENCES %s (id) %s)", parentName, actions)
	return table{name, definition, []column{newIDColumn("id", 0)}, []column{parentID, newNumberColumn("amount")}}
}

// newParentDeletion returns an operation that deletes or renumbers a row of parent, and then adds
// rows to parent and descendants, which cascades would otherwise empty.
func newParentDeletion(parent table, descendants ...table) func(*runner) {
	return func(r *runner) {
		session := r.prepareRandomSession(r.pickBinlogSettings())
		key := parent.key[0]
		action := pickRandom(r.random, "DELETE FROM "+parent.name, fmt.Sprintf("UPDATE %s SET %s = %s", parent.name, key.name, key.generateValue(r.random)))
		r.execAndRecord(session, fmt.Sprintf("%s WHERE %s >= %s ORDER BY %[2]s LIMIT 1", action, key.name, key.generateValue(r.random)))
		for _, t := range append([]table{parent}, descendants...) {
			r.execAndRecord(session, t.generateInsert(r.random, sessionCount))
		}
	}
}

// newUnmappedForeignKeyFeature also has a recurring deletion of a parent with no children.
func newUnmappedForeignKeyFeature() feature {
	vendors := newSimpleTable("app.vendors")
	invoices := newChildTable("app.invoices", vendors.name, cascadeActions)
	return feature{
		name:       "unmapped-foreign-key",
		tables:     []table{vendors, invoices},
		mappings:   []string{"{database: app, table: invoices, space: invoices, columns: [id, amount]}"},
		spaces:     []space{newSpace("invoices", "SELECT id, amount FROM app.invoices")},
		largeTable: &invoices,
		operation: func(r *runner) {
			r.execAndRecord(r.prepareDefaultSession(), "INSERT INTO app.vendors (id) VALUES (0)", "DELETE FROM app.vendors WHERE id = 0")
			newParentDeletion(vendors, invoices)(r)
		},
	}
}

// newTextForeignKeyFeature has children whose spelling of the key differs from their parent's.
func newTextForeignKeyFeature() feature {
	newCodeColumn := func(name string) column {
		return column{name, func(random randomSource) string {
			return fmt.Sprintf(pickRandom(random, "'e%d'", "'E%d'", "'é%d'", "'e%d '"), random.pickSessionKey(keysPerSession/2))
		}}
	}
	countries := table{"app.countries", "(code VARCHAR(8) PRIMARY KEY, amount INT)", []column{newCodeColumn("code")}, []column{newNumberColumn("amount")}}
	cities := table{"app.cities", "(id INT PRIMARY KEY, country VARCHAR(8), amount INT, FOREIGN KEY (country) REFERENCES app.countries (code) " + cascadeActions + ")",
		[]column{newIDColumn("id", 0)}, []column{newCodeColumn("country"), newNumberColumn("amount")}}
	return feature{
		name:      "text-foreign-key",
		tables:    []table{countries, cities},
		mappings:  []string{"{database: app, table: cities, space: cities, columns: [id, country, amount]}"},
		spaces:    []space{newSpace("cities", "SELECT id, country, amount FROM app.cities")},
		operation: newParentDeletion(countries, cities),
	}
}

// newGrandparentFeature maps only the last table of a chain.
func newGrandparentFeature() feature {
	teams := newSimpleTable("app.teams")
	projects := newChildTable("app.projects", teams.name, cascadeActions)
	tasks := newChildTable("app.tasks", projects.name, cascadeActions)
	return feature{
		name:      "grandparent",
		tables:    []table{teams, projects, tasks},
		mappings:  []string{"{database: app, table: tasks, space: tasks, columns: [id, parent_id, amount]}"},
		spaces:    []space{newSpace("tasks", "SELECT id, parent_id, amount FROM app.tasks")},
		operation: newParentDeletion(teams, projects, tasks),
	}
}

func newSelfReferenceFeature() feature {
	comments := newChildTable("app.comments", "app.comments", "ON DELETE CASCADE")
	return feature{
		name:      "self-reference",
		tables:    []table{comments},
		mappings:  []string{"{database: app, table: comments, space: comments, columns: [id, parent_id, amount]}"},
		spaces:    []space{newSpace("comments", "SELECT id, parent_id, amount FROM app.comments")},
		operation: newParentDeletion(comments),
	}
}

// newSetNullFeature has actions that change a field, and that move rows into a filtered space.
func newSetNullFeature() feature {
	operators := newSimpleTable("app.operators")
	tickets := newChildTable("app.tickets", operators.name, "ON DELETE SET NULL ON UPDATE CASCADE")
	return feature{
		name:   "set-null",
		tables: []table{operators, tickets},
		mappings: []string{
			"{database: app, table: tickets, space: tickets, columns: [id, parent_id, amount]}",
			"{database: app, table: tickets, space: unassigned, columns: [id, amount], where: parent_id IS NULL OR parent_id > 40}",
		},
		spaces: []space{
			newSpace("tickets", "SELECT id, parent_id, amount FROM app.tickets"),
			newSpace("unassigned", "SELECT id, amount FROM app.tickets WHERE parent_id IS NULL OR parent_id > 40"),
		},
		operation: newParentDeletion(operators, tickets),
	}
}
