package main

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"
	"golang.org/x/term"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/query"
)

//go:embed init.yaml.tmpl
var initTemplateText string

var initTemplate = template.Must(template.New("init").
	Funcs(template.FuncMap{"yaml": formatYAMLScalar, "query": formatYAMLQuery, "comment": formatComment}).
	Parse(initTemplateText))

// templateData is the input of initTemplate.
type templateData struct {
	config.MySQL
	PasswordEnv                         string
	PromptedPassword                    string
	CA                                  string
	Tarantool                           string
	TarantoolUser, TarantoolPasswordEnv string
	Tables                              []templateTable
	Query, QuerySpace                   string
}

type templateTable struct {
	schema.Table
	Space string
}

func newInitCommand() *cobra.Command {
	d := new(templateData)
	cmd := &cobra.Command{
		Use: "init [DATABASE.TABLE...]", Short: "Write a commented configuration file for the named tables, or for a query", RunE: d.run,
		Long: "Write a commented configuration file for the named tables or for --query: to the -c file, which must not exist, or else to standard output.\n" +
			"DATABASE.* names all of a database's tables that have a key.",
		Example: "  MYSQL_PWD=... replicatord init --host db1 --user repl --password-env MYSQL_PWD \\\n" +
			"    --tarantool cache1:3301 --tarantool-user repl --tarantool-password-env TARANTOOL_PWD -c app.yaml app.users",
	}
	flags := cmd.Flags()
	flags.StringVar(&d.Host, "host", "127.0.0.1", "the source's host, with or without :port")
	flags.IntVar(&d.Port, "port", 3306, "the source's port")
	flags.StringVar(&d.Socket, "socket", "", "the source's Unix socket, instead of host and port")
	flags.StringVar(&d.User, "user", "replicatord", "the account on the source")
	flags.StringVar(&d.PasswordEnv, "password-env", "", "the `variable` that holds its password; without it, the password is prompted for")
	flags.StringVar(&d.CA, "tls-ca", "", "connect with TLS, and trust the certificate authority in this `file`")
	flags.StringVar(&d.Tarantool, "tarantool", "127.0.0.1:3301", "the target, as [user:password@]host:port")
	flags.StringVar(&d.TarantoolUser, "tarantool-user", "", "the account on the target")
	flags.StringVar(&d.TarantoolPasswordEnv, "tarantool-password-env", "", "the `variable` that will hold its password")
	flags.StringVar(&d.Query, "query", "", "define a space by this `SELECT`")
	flags.StringVar(&d.QuerySpace, "space", "", "the `name` of the space of --query; by default that of its first table")
	cmd.MarkFlagsRequiredTogether("tarantool-user", "tarantool-password-env")
	return cmd
}

func (d *templateData) run(cmd *cobra.Command, tables []string) error {
	var statement *query.Statement
	switch {
	case cmd.Flag("query").Changed:
		var err error
		statement, err = query.Parse(d.Query)
		if err != nil {
			return fmt.Errorf("--query: %w", err)
		}
	case cmd.Flag("space").Changed:
		return errors.New("--space names the space of a query; add --query, or remove --space")
	case len(tables) == 0:
		return errors.New("name the tables to replicate, as in `replicatord init -c app.yaml app.users`, or give --query 'SELECT …'; --help lists the flags")
	}
	if err := d.normalizeAddress(); err != nil {
		return err
	}
	if err := d.readPassword(); err != nil {
		return err
	}
	conn, err := source.Dial(cmd.Context(), d.MySQL)
	if err != nil {
		return err
	}
	defer conn.Close()
	if statement != nil {
		if err := d.checkQuery(conn, statement); err != nil {
			return fmt.Errorf("--query: %w", err)
		}
		d.QuerySpace = cmp.Or(d.QuerySpace, d.chooseSpaceName(statement.ListTables()[0]))
	}
	for _, table := range tables {
		if err := d.addTables(conn, table); err != nil {
			return err
		}
	}
	if len(d.Tables) == 0 && statement == nil {
		return errors.New("no matching table has a primary or unique key; add one, or name other tables")
	}
	var text bytes.Buffer
	if err := initTemplate.Execute(&text, d); err != nil {
		return err
	}
	if !cmd.Flag("config").Changed {
		if d.PromptedPassword != "" || strings.Contains(d.Tarantool, "@") {
			return errors.New("the configuration would contain a password, which is never printed; give -c FILE, or use --password-env and --tarantool-password-env")
		}
		_, err := text.WriteTo(os.Stdout)
		return err
	}
	return createConfigFile(cmd.Flag("config").Value.String(), text.Bytes())
}

// normalizeAddress splits --host into host and port, and makes the paths of --socket and --tls-ca absolute.
func (d *templateData) normalizeAddress() (err error) {
	var isValid bool
	d.Host, d.Port, isValid = config.SplitHost(d.Host, d.Port)
	if !isValid {
		return errors.New("--host and --port are not a valid address; a socket's path goes in --socket, and the account in --user")
	}
	for _, path := range []*string{&d.Socket, &d.CA} {
		if *path == "" {
			continue
		}
		*path, err = filepath.Abs(*path)
		if err != nil {
			return err
		}
	}
	if d.CA != "" {
		d.TLS = &config.TLS{CA: d.CA}
	}
	return nil
}

func (d *templateData) readPassword() error {
	if d.PasswordEnv != "" {
		password, isSet := os.LookupEnv(d.PasswordEnv)
		d.Password = config.Secret(password)
		if !isSet {
			return errors.New("the variable that --password-env names is not set; export the source's password in it")
		}
	} else if term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprintf(os.Stderr, "MySQL password for %s: ", d.User)
		password, err := term.ReadPassword(int(os.Stdin.Fd()))
		fmt.Fprintln(os.Stderr)
		d.Password = config.Secret(password)
		d.PromptedPassword = string(password)
		return err
	}
	return nil
}

func (d *templateData) addTables(conn *source.Conn, argument string) error {
	database, tableName, _ := strings.Cut(argument, ".")
	if database == "" || tableName == "" {
		return fmt.Errorf("%q is not DATABASE.TABLE", argument)
	}
	tablePattern := schema.Pattern{Database: database, Table: tableName}
	names, err := conn.ListTables(tablePattern)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return fmt.Errorf("no table that %s may read matches %s", conn.GetAccount(), argument)
	}
	for _, name := range names {
		table, err := conn.DescribeTable(name)
		if err != nil {
			return err
		}
		switch {
		case len(table.UniqueKeys) > 0:
			d.Tables = append(d.Tables, templateTable{Table: table, Space: d.chooseSpaceName(name)})
		case tablePattern.HasWildcard():
			fmt.Fprintln(os.Stderr, "skipped:", schema.NewNoKeyError(&table))
		default:
			return schema.NewNoKeyError(&table)
		}
	}
	return nil
}

// checkQuery resolves statement against the source's tables.
func (d *templateData) checkQuery(conn *source.Conn, statement *query.Statement) error {
	tables := map[ddl.Name]*schema.Table{}
	for _, name := range statement.ListTables() {
		table, err := conn.DescribeTable(conn.Server.NormalizeCase(name))
		if err != nil {
			return err
		}
		tables[name] = &table
	}
	_, err := statement.Resolve(tables, query.Options{IsMariaDB: conn.Server.IsMariaDB})
	return err
}

// chooseSpaceName names a space after its table. It prefixes the database if that name is in use or would be parsed as an id.
func (d *templateData) chooseSpaceName(name ddl.Name) string {
	isNumeric := strings.Trim(name.Table, "0123456789") == ""
	isInUse := name.Table == d.QuerySpace || slices.ContainsFunc(d.Tables, func(table templateTable) bool { return table.Space == name.Table })
	if isNumeric || isInUse {
		return name.Database + "_" + name.Table
	}
	return name.Table
}

func formatYAMLScalar(text string) (string, error) {
	node := yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if strings.ContainsAny(text, "\r\n") {
		node.Style = yaml.DoubleQuotedStyle
	}
	encoded, err := yaml.Marshal(&node)
	return strings.TrimSuffix(string(encoded), "\n"), err
}

// formatYAMLQuery returns text as the value of the query key: a literal block, unless it has a character that needs an escape.
func formatYAMLQuery(text string) string {
	text = strings.TrimSpace(strings.TrimPrefix(strings.ReplaceAll(text, "\r\n", "\n"), "\ufeff"))
	if strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsGraphic(c) && c != '\n' && c != '\t' }) {
		return strconv.Quote(text)
	}
	return strings.ReplaceAll("|\n"+text, "\n", "\n      ")
}

func formatComment(text string) string {
	words := strings.Fields(strings.ToValidUTF8(text, "?"))
	return fmt.Sprintf("%.60s", cmp.Or(strings.Join(words, " "), "-"))
}

func createConfigFile(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return fmt.Errorf("%w; give -c a new file in a writable directory", err)
	}
	_, err = file.Write(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	cfg := config.Config{Path: path}
	fmt.Printf("wrote %s; remove the columns that you do not need, add indexes, then run %s\n", path, cfg.FormatCommand("check"))
	return nil
}
