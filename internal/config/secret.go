package config

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
)

const (
	secretPlaceholder   = "[hidden]"
	maxPasswordFileSize = 64 << 10
)

var variableNamePattern = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)

// Secret is a password. Printing or marshalling it shows a placeholder.
type Secret string

// GetPlaintext returns the password itself, for logging in.
func (s Secret) GetPlaintext() string { return string(s) }

// String hides the password.
func (Secret) String() string { return secretPlaceholder }

// Format hides the password from verbs that bypass String, such as %d and %#v.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, secretPlaceholder) }

// MarshalText hides the password from JSON, YAML and other encoders.
func (Secret) MarshalText() ([]byte, error) { return []byte(secretPlaceholder), nil }

// ReadPassword returns the current password. Call it for each connection, since PasswordFile may be rotated.
func (m MySQL) ReadPassword() (Secret, error) { return readPassword(m.Password, m.PasswordFile) }

// ReadPassword returns the current password. Call it for each connection, since PasswordFile may be rotated.
func (e Endpoint) ReadPassword() (Secret, error) { return readPassword(e.Password, e.PasswordFile) }

// readPassword returns the content of passwordFile without its trailing line ends, or password if there is no file.
func readPassword(password Secret, passwordFile string) (Secret, error) {
	if passwordFile == "" {
		return password, nil
	}
	text, err := readTextFile(passwordFile, maxPasswordFileSize)
	if err != nil {
		return "", fmt.Errorf("%w; set password_file to a readable file that contains only the password", err)
	}
	return Secret(strings.TrimRight(string(text), "\r\n")), nil
}

type passwordSettings struct {
	Password     Secret   `key:"password"`
	PasswordEnv  string   `key:"password_env"`
	PasswordFile filePath `key:"password_file"`
}

// selectPasswordPath returns the path of the key that gives the password of section.
// A variable for any of the three keys overrides all three in the configuration file.
func selectPasswordPath(r *report, section string) string {
	paths := []string{section + ".password", section + ".password_env", section + ".password_file"}
	setPaths := slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		isOverridden := slices.ContainsFunc(paths, func(otherPath string) bool { return r.hasVariablePrecedence(otherPath, path) })
		return isOverridden || !r.isSet(path)
	})
	if len(setPaths) == 0 {
		return paths[0]
	}
	if len(setPaths) > 1 {
		r.addError(setPaths[1], "contradicts %s; keep only one of them", setPaths[0])
	}
	return setPaths[0]
}

// resolvePassword returns either the password that the key at path gives, or the file to read it from at each connection.
func (s passwordSettings) resolvePassword(r *report, path string) (password Secret, passwordFile string) {
	switch {
	case strings.HasSuffix(path, ".password_env"):
		text, isSet := os.LookupEnv(s.PasswordEnv)
		switch {
		case isSet:
		case variableNamePattern.MatchString(s.PasswordEnv):
			r.addError(path, "names the variable %q, which is not set; set it in the daemon's environment", s.PasswordEnv)
		default: // A template may have substituted the password for the name.
			r.addError(path, "names no variable that is set; write the variable's name with no $, and set it in the daemon's environment")
		}
		return Secret(text), ""
	case strings.HasSuffix(path, ".password_file"):
		passwordFile = string(s.PasswordFile)
		password, err := readPassword("", passwordFile)
		if err != nil {
			r.addError(path, "cannot be read: %v", err)
		}
		// A pipe, such as /dev/stdin, can be read only once.
		info, err := os.Stat(passwordFile)
		if err == nil && info.Mode().IsRegular() {
			return "", passwordFile
		}
		return password, ""
	default:
		return s.Password, ""
	}
}
