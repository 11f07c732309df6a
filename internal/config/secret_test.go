package config

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRotatedPasswordFileIsRereadAndLeavesTheConfigEqual(t *testing.T) {
	directory := t.TempDir()
	passwordPath := writeFile(t, directory, "password", "old\n")
	path := writeFile(t, directory, "f", buildFile(
		"mysql: {host: db, user: r, password_file: password}", "tarantool: {host: [a, 'u:own@b'], user: r, password_file: password}"))
	cfg, err := Load(path)
	require.NoError(t, err)

	writeFile(t, directory, "password", "new\n")
	var passwords []Secret
	for _, read := range []func() (Secret, error){cfg.MySQL.ReadPassword, cfg.Tarantool.Endpoints[0].ReadPassword, cfg.Tarantool.Endpoints[1].ReadPassword} {
		password, err := read()
		require.NoError(t, err)
		passwords = append(passwords, password)
	}
	assert.Equal(t, []Secret{"new", "new", "own"}, passwords)
	reloaded, err := Load(path)
	require.NoError(t, err)
	assert.Equal(t, cfg, reloaded)

	require.NoError(t, os.Remove(passwordPath))
	_, err = cfg.MySQL.ReadPassword()
	assert.ErrorContains(t, err, passwordPath)
}

func TestPasswordFromAPipeIsReadOnce(t *testing.T) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	_, err = writer.WriteString("piped\n")
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	cfg := mustParse(t, fmt.Sprintf("mysql: {host: db, user: r, password_file: /dev/fd/%d}", reader.Fd()))
	password, err := cfg.MySQL.ReadPassword()
	require.NoError(t, err)
	assert.Equal(t, "piped", password.GetPlaintext())
}
