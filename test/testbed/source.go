package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// sourceNames are the supported sources, oldest first.
var sourceNames = []string{"5.7", "8.0", "8.4", "9.6", "mariadb"}

// Source is an installed MySQL or MariaDB server program.
type Source struct {
	Name    string // 5.7, 8.0, 8.4, 9.6 or mariadb
	Version string // such as 8.4.2
	MariaDB bool

	serverPath    string   // the path of mysqld
	baseDirectory string   // its --basedir
	env           []string // the variables that locate its shared libraries
}

// String returns the product and its version.
func (s Source) String() string {
	if s.MariaDB {
		return "MariaDB " + s.Version
	}
	return "MySQL " + s.Version
}

// ListSources returns the installed sources among those that REPLICATORD_SOURCES requests, and the
// names of the missing ones. It fails if none is installed, and in CI if any is missing.
func ListSources() (found []Source, missingNames []string, err error) {
	requestedNames := sourceNames
	if list := os.Getenv("REPLICATORD_SOURCES"); list != "" {
		requestedNames = strings.Split(list, ",")
	}
	installed := findInstalledSources()
	for _, name := range requestedNames {
		source, isInstalled := installed[name]
		switch {
		case isInstalled:
			found = append(found, source)
		case slices.Contains(sourceNames, name):
			missingNames = append(missingNames, name)
		default:
			return nil, nil, fmt.Errorf("REPLICATORD_SOURCES names %q; choose from %s", name, strings.Join(sourceNames, ","))
		}
	}
	if len(found) == 0 || len(missingNames) > 0 && os.Getenv("CI") == "true" {
		return nil, missingNames, fmt.Errorf("sources not installed: %s; run `make setup`", strings.Join(missingNames, ", "))
	}
	return found, missingNames, nil
}

// GetDefaultSource returns MySQL 8.4 if ListSources includes it, otherwise the last of
// ListSources.
func GetDefaultSource() (Source, error) {
	found, _, err := ListSources()
	if err != nil {
		return Source{}, err
	}
	if i := slices.IndexFunc(found, func(s Source) bool { return s.Name == "8.4" }); i >= 0 {
		return found[i], nil
	}
	return found[len(found)-1], nil
}

// findInstalledSources maps names to servers. One in the cache takes precedence over one on PATH.
var findInstalledSources = sync.OnceValue(func() map[string]Source {
	var candidates []Source
	if path := findFirstProgram("mysqld", "mariadbd"); path != "" {
		candidates = append(candidates, Source{serverPath: path})
	}
	prefixes, _ := filepath.Glob(filepath.Join(GetCacheDirectory(), "mysql-*", "bin", "mysqld"))
	for _, path := range prefixes {
		candidates = append(candidates, Source{serverPath: path})
	}
	unpacked := filepath.Join(GetCacheDirectory(), "mariadb")
	usrLibraries, _ := filepath.Glob(filepath.Join(unpacked, "usr", "lib", "*-linux-gnu"))
	libraries, _ := filepath.Glob(filepath.Join(unpacked, "lib", "*-linux-gnu"))
	candidates = append(candidates, Source{
		serverPath: filepath.Join(unpacked, "usr", "sbin", "mariadbd"),
		env:        []string{"LD_LIBRARY_PATH=" + strings.Join(append(usrLibraries, libraries...), ":")},
	})

	installed := map[string]Source{}
	for _, source := range candidates {
		if source.detectVersion() {
			installed[source.Name] = source
		}
	}
	return installed
})

var versionLine = regexp.MustCompile(`Ver ((\d+\.\d+)\.\d+)(-MariaDB)?`)

// detectVersion parses the server's --version output, and reports whether it could run.
func (s *Source) detectVersion() bool {
	banner, err := newCommand(s.serverPath, []string{"--no-defaults", "--version"}, s.env).Output()
	match := versionLine.FindStringSubmatch(string(banner))
	if err != nil || match == nil {
		return false
	}
	s.Version = match[1]
	s.Name = match[2]
	s.MariaDB = match[3] != ""
	if s.MariaDB {
		s.Name = "mariadb"
	}
	path, err := filepath.EvalSymlinks(s.serverPath)
	s.baseDirectory = filepath.Dir(filepath.Dir(path))
	return err == nil
}

// BuildCommand prepares one of the source's own programs, such as mysqldump or mysql.
func (s Source) BuildCommand(program string, args ...string) (*exec.Cmd, error) {
	path := findFirstProgram(filepath.Join(s.baseDirectory, "bin", program), program)
	if path == "" {
		return nil, fmt.Errorf("%s has no %s; run `make setup`", s, program)
	}
	return newCommand(path, args, s.env), nil
}

// buildStorageFlags minimizes a server's memory and I/O. It never calls fsync, but writes every
// commit to the kernel, so SIGKILL loses no transaction.
func (s Source) buildStorageFlags() []string {
	flags := []string{
		"--basedir=" + s.baseDirectory,
		"--innodb-buffer-pool-size=64M",
		"--innodb-doublewrite=0",
		"--innodb-flush-log-at-trx-commit=2",
		"--innodb-flush-method=nosync",
		"--innodb-use-native-aio=0",
		"--performance-schema=OFF",
	}
	if !s.MariaDB && strings.HasPrefix(s.serverPath, GetCacheDirectory()) {
		// conda-forge's 5.7 does not find its own error texts and plugins.
		flags = append(flags, "--lc-messages-dir="+filepath.Join(s.baseDirectory, "share", "mysql"),
			"--plugin-dir="+filepath.Join(s.baseDirectory, "lib", "plugin"))
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	switch {
	case s.MariaDB:
		return append(flags, "--innodb-log-file-size=16M", "--debug-no-sync")
	case s.Name == "5.7":
		return append(flags, "--innodb-log-file-size=16M")
	default:
		return append(flags, "--innodb-redo-log-capacity=32M", "--loose-mysqlx=OFF")
	}
}

// ensureDataTemplate returns an initialized data directory to copy. Initialization takes seconds,
// so the result is cached.
func (s Source) ensureDataTemplate(serverFlags []string) (string, error) {
	name := strings.ReplaceAll(strings.ToLower(s.String()), " ", "-")
	flags := s.buildStorageFlags()
	// From 8.0 on, a server rejects a data directory initialized with another lower_case_table_names.
	for _, flag := range serverFlags {
		if value, ok := strings.CutPrefix(strings.ReplaceAll(flag, "_", "-"), "--lower-case-table-names="); ok {
			name = name + "-case" + value
			flags = append(flags, flag)
		}
	}
	dir := filepath.Join(GetCacheDirectory(), "templates", name)
	return dir, runWithCacheLock(name, func() error {
		if _, err := os.Stat(dir); err == nil {
			return nil
		}
		partial := dir + ".partial"
		if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(partial, 0o750)); err != nil {
			return err
		}
		if err := s.initializeDataDirectory(partial, flags); err != nil {
			return err
		}
		// Without auto.cnf, each copy generates its own server_uuid.
		if err := os.RemoveAll(filepath.Join(partial, "auto.cnf")); err != nil {
			return err
		}
		return os.Rename(partial, dir)
	})
}

func (s Source) initializeDataDirectory(dir string, flags []string) (err error) {
	args := append([]string{"--no-defaults", "--datadir=" + dir}, flags...)
	cmd := newCommand(s.serverPath, append(args, "--initialize-insecure"), s.env)
	if s.MariaDB {
		// Given a user, the script would chown files of the installation.
		args = slices.DeleteFunc(args, func(arg string) bool { return arg == "--user=root" })
		args = append(args, "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")
		cmd, err = s.BuildCommand("mariadb-install-db", args...)
		if err != nil {
			return err
		}
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("initialize %s: %w\n%s", s, err, output)
	}
	return nil
}
