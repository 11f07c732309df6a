package torture

import (
	"fmt"
	"slices"
)

// indexLookup is a search by the first part of a secondary index.
type indexLookup struct {
	space, index string
	// column is the source column, in the table that has the space's name.
	column string
	// keyExpression is the SQL expression that yields the search keys.
	keyExpression string
	isText        bool
}

// checkIndexes looks up each value that the source has, NULL too, and logins in the other letter case.
func (r *runner) checkIndexes() {
	const search = `local space, index, key, text = ...
		local ids = {}
		for _, tuple in box.space[space].index[index]:pairs({key == 'NULL' and box.NULL or text and key or tonumber(key)}) do
			table.insert(ids, tostring(tuple[1]))
		end
		return unpack(ids)`
	for _, lookup := range []indexLookup{
		{"users", "login", "login", "UPPER(login)", true},
		{"users", "login", "login", "LOWER(login)", true},
		{"users", "age", "age", "age", false},
		{"orders", "lookup", r.setup.getOrdersIndexColumn(), r.setup.getOrdersIndexColumn(), false},
	} {
		for _, key := range r.querySortedColumn(fmt.Sprintf("SELECT DISTINCT IFNULL(%s, 'NULL') FROM app.%s", lookup.keyExpression, lookup.space)) {
			expected := r.querySortedColumn(fmt.Sprintf("SELECT id FROM app.%s WHERE %s <=> NULLIF('%s', 'NULL')", lookup.space, lookup.column, key))
			var actual []string
			for _, storage := range r.listStorages() {
				for _, id := range storage.MustEval(r.t, search, lookup.space, lookup.index, key, lookup.isText) {
					actual = append(actual, id.(string))
				}
			}
			slices.Sort(actual)
			if !slices.Equal(actual, expected) {
				r.t.Fatalf("index %s of space %s finds %v for %s, and the source %v", lookup.index, lookup.space, actual, key, expected)
			}
		}
	}
}
