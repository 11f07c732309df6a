package binlog

import (
	"bytes"
	"slices"
	"strings"
)

// The codes of the status variables of a query event that are read.
const (
	sqlModeCode          = 1
	charsetCode          = 4
	timeZoneCode         = 5
	catalogCode          = 6
	invokerCode          = 11
	databasesCode        = 12
	utf8mb4CollationCode = 18
	gtidFlagsCode        = 130 // MariaDB
	collationMapCode     = 131 // MariaDB
)

// fixedVariableSizes has, by code, the status variables whose size is constant.
var fixedVariableSizes = map[byte]int{
	0: 4, sqlModeCode: 8, 3: 4, charsetCode: 6, 7: 2, 8: 2, 9: 8, 10: 4, 13: 3, 16: 1, 17: 8, utf8mb4CollationCode: 2, 19: 1, 20: 1, 128: 3, 129: 8,
}

// maxListedDatabases is the most databases that MySQL lists. A larger count has no names after it.
const maxListedDatabases = 16

// statusVariables has the values of a query event's status variables, by code.
type statusVariables map[byte][]byte

// parseStatusVariables stops at the first unknown code, as the servers do.
func parseStatusVariables(data []byte) statusVariables {
	variables := statusVariables{}
	for len(data) > 1 {
		code := data[0]
		size := getVariableSize(code, data[1:])
		if size == 0 || size >= len(data) {
			break
		}
		variables[code] = data[1 : 1+size]
		data = data[1+size:]
	}
	return variables
}

// getVariableSize returns the size of the value that data starts with, or 0 if it is unknown.
func getVariableSize(code byte, data []byte) int {
	const hasAlterSequence = 4 | 8
	count := int(data[0])
	switch {
	case code == timeZoneCode || code == catalogCode:
		return 1 + count
	case code == invokerCode && len(data) > 1+count: // a user and a host
		return 2 + count + int(data[1+count])
	case code == databasesCode:
		return getDatabaseListSize(data)
	case code == gtidFlagsCode && count&hasAlterSequence != 0:
		return 1 + 8
	case code == gtidFlagsCode:
		return 1
	case code == collationMapCode:
		return 1 + 4*count
	}
	return fixedVariableSizes[code]
}

func getDatabaseListSize(data []byte) int {
	size := 1
	if data[0] > maxListedDatabases {
		return size
	}
	for range data[0] {
		length := bytes.IndexByte(data[size:], 0)
		if length < 0 {
			return 0
		}
		size += length + 1
	}
	return size
}

// listDatabases returns the databases that the statement accessed, or nil if the event does not
// list them all. MySQL adds an empty name when foreign keys may lead to more.
func (v statusVariables) listDatabases() []string {
	list := v[databasesCode]
	if len(list) < 2 {
		return nil
	}
	names := strings.Split(string(list[1:len(list)-1]), "\x00")
	if slices.Contains(names, "") {
		return nil
	}
	return names
}
