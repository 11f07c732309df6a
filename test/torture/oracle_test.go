package torture

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/test/testbed"
)

// position is a binlog file and offset.
type position struct {
	file   string
	offset uint64
}

func (p position) compareTo(other position) int {
	return cmp.Or(cmp.Compare(p.file, other.file), cmp.Compare(p.offset, other.offset))
}

func (p position) String() string { return fmt.Sprintf("%s:%d", p.file, p.offset) }

// content is a space's rows as text, by key.
type content struct {
	rows map[string]string
	// invalidReason is set if no space can equal the source, for example because a table is
	// missing.
	invalidReason string
}

func (c content) hasKey(key string) bool {
	_, exists := c.rows[key]
	return exists && c.invalidReason == ""
}

func (s space) buildContent(rows [][]string) content {
	c := content{rows: make(map[string]string, len(rows))}
	for _, fields := range rows {
		if s.jsonFieldIndex > 0 && s.jsonFieldIndex < len(fields) {
			fields[s.jsonFieldIndex] = normalizeJSON(fields[s.jsonFieldIndex])
		}
		key := strings.Join(fields[:s.keyWidth], "|")
		if _, isDuplicate := c.rows[key]; isDuplicate {
			c.invalidReason = "two rows have the key " + key
		}
		c.rows[key] = strings.Join(fields, "|")
	}
	return c
}

func normalizeJSON(text string) string {
	var document any
	if json.Unmarshal([]byte(text), &document) != nil {
		return text
	}
	return fmt.Sprint(document)
}

// formatDifferences lists the keys at which c differs from source. It returns "" if they are
// equal.
func (c content) formatDifferences(source content) string {
	if source.invalidReason != "" {
		return "  the space must not be ready: " + source.invalidReason + "\n"
	}
	if maps.Equal(c.rows, source.rows) {
		return ""
	}
	both := map[string]string{}
	maps.Copy(both, c.rows)
	maps.Copy(both, source.rows)
	var lines strings.Builder
	for _, key := range slices.Sorted(maps.Keys(both)) {
		actual := c.rows[key]
		expected := source.rows[key]
		if actual != expected {
			fmt.Fprintf(&lines, "  key %s: the space has %.200s, the source %.200s\n", key, cmp.Or(actual, "nothing"), cmp.Or(expected, "nothing"))
		}
	}
	return lines.String()
}

// querier is a connection to the source.
type querier interface {
	Query(query string) ([]testbed.Row, error)
}

func selectSpaces(source querier, spaces []space, m matchedTables) (map[string]content, error) {
	contents := map[string]content{}
	for _, s := range spaces {
		rows, err := source.Query(s.buildQuery(m))
		if hasErrorCode(err, mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_FIELD_ERROR) {
			contents[s.name] = content{invalidReason: err.Error()}
			continue
		} else if err != nil {
			return nil, err
		}
		texts := make([][]string, len(rows))
		for i, row := range rows {
			texts[i] = row.ConvertToStrings()
		}
		contents[s.name] = s.buildContent(texts)
	}
	return contents, nil
}

var tableNamePattern = regexp.MustCompile(`\b(app|shard_\d+)\.\w+`)

// listAffectedSpaces returns the spaces that statements can change: those that select from a table
// which the statements name, or from a descendant of one.
func (r *runner) listAffectedSpaces(statements ...string) (affected []space) {
	text := strings.ReplaceAll(strings.Join(statements, " "), "`", "")
	names := tableNamePattern.FindAllString(text, -1)
	for _, child := range r.setup.listInitialTables() {
		if slices.ContainsFunc(names, func(name string) bool { return strings.Contains(child.definition, "REFERENCES "+name+" ") }) {
			names = append(names, child.name)
		}
	}
	for _, s := range r.spaces {
		query := s.buildQuery(r.matchedTables)
		isWildcardAffected := s.wildcardPrefix != "" && strings.Contains(text, s.wildcardPrefix)
		if isWildcardAffected || slices.ContainsFunc(names, func(name string) bool { return strings.Contains(query, name) }) {
			affected = append(affected, s)
		}
	}
	return affected
}
