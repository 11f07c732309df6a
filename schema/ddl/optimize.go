package ddl

// ListOptimizedTables returns the tables that query rebuilds, if it is an OPTIMIZE TABLE. Parse
// omits them, because their rows and definitions stay the same.
func ListOptimizedTables(query, defaultDatabase string, mode Mode) []Name {
	p := newParser(query, defaultDatabase, mode)
	for p.Accept("SET", "STATEMENT") {
		p.skipPast("FOR")
	}
	if !p.Accept("OPTIMIZE") || !p.AcceptAny("TABLE", "TABLES") {
		return nil
	}
	names := []Name{p.parseTableName()}
	for p.Accept(",") {
		names = append(names, p.parseTableName())
	}
	return names
}
