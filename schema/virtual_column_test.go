package schema

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/schema/value"
)

func TestAnalyzeVirtualColumns(t *testing.T) {
	timestampInput := []string{"ts"}
	for definition, expected := range map[string]*value.VirtualExpression{
		"(cast(`ts` as date)) STORED":                    nil,
		"(cast(`ts` as date)) VIRTUAL NOT NULL":          {Inputs: timestampInput, Function: "date", UsesTimeZone: true},
		"(hour(`ts`)) VIRTUAL":                           {Inputs: timestampInput, Function: "hour", UsesTimeZone: true},
		"((hour(`ts`) + 1)) VIRTUAL":                     {Inputs: timestampInput, UsesTimeZone: true},
		"(year(`day`)) VIRTUAL":                          {Inputs: timestampInput, UsesTimeZone: true},
		"(if(isnull(`ts`),1,NULL)) VIRTUAL":              {Inputs: timestampInput},
		"(`ts` is not null) VIRTUAL":                     {Inputs: timestampInput},
		"(unix_timestamp(`ts`)) VIRTUAL":                 {Inputs: timestampInput},
		"(unix_timestamp(`dt`)) VIRTUAL":                 {Inputs: []string{"dt"}, UsesTimeZone: true},
		"(cast(`dt` as date)) VIRTUAL":                   {Inputs: []string{"dt"}},
		"(date_format(`dt`,_utf8mb4'%W')) VIRTUAL":       {Inputs: []string{"dt"}, UsesLocale: true},
		"(cast(`user` as date)) VIRTUAL":                 {Inputs: []string{"user"}, ParsesDates: true},
		"((`user` like '%a\\'), `ts` rand()')) VIRTUAL":  {Inputs: []string{"user"}},
		"(unix_timestamp()) VIRTUAL":                     {VolatileFunction: "UNIX_TIMESTAMP()"},
		"(concat(@@version,'')) VIRTUAL COMMENT 'a, `b'": {VolatileFunction: "a variable"},
	} {
		table := Table{Columns: []value.Column{
			{Name: "ts", Type: "timestamp"}, {Name: "dt", Type: "datetime"}, {Name: "user", Type: "text", Charset: "utf8mb4"},
			{Name: "day", Type: "date"}, {Name: "c", Type: "int"},
		}}
		table.AnalyzeVirtualColumns("CREATE TABLE `t` (`ts` timestamp(3), `dt` datetime, `user` text, " +
			"`day` date GENERATED ALWAYS AS (cast(`ts` as date)) VIRTUAL, `c` int GENERATED ALWAYS AS " + definition + ", KEY `c` (`c`)) ENGINE=InnoDB")
		assert.Equal(t, expected, table.Columns[4].Virtual, definition)
	}
}
