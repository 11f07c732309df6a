package config

import (
	"crypto/tls"
	"errors"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTLSVerifiesUnlessSkipVerifyIsSet(t *testing.T) {
	for settings, expectedSkipVerify := range map[string]bool{"true": false, "{}": false, "{skip_verify: true}": true} {
		clientConfig, err := mustParse(t, "mysql: {host: db, user: r, tls: "+settings+"}").MySQL.TLS.BuildClientConfig("db")
		require.NoError(t, err)
		assert.Equal(t, expectedSkipVerify, clientConfig.InsecureSkipVerify, settings)
		assert.Equal(t, "db", clientConfig.ServerName)
	}
}

func TestTLSFilesAreRelativeToTheConfigurationFile(t *testing.T) {
	directory := t.TempDir()
	writeFile(t, directory, "ca.pem", "not PEM")
	cfg, err := Load(writeFile(t, directory, "f", buildFile("mysql: {host: db, user: r, tls: {ca: ca.pem}}")))
	require.NoError(t, err)
	_, err = cfg.MySQL.TLS.BuildClientConfig("db")
	assert.ErrorContains(t, err, filepath.Join(directory, "ca.pem")+" contains no certificate")
}

func TestRSAKeyExchangeIsOfferedLast(t *testing.T) {
	clientConfig, err := new(TLS).BuildClientConfig("db")
	require.NoError(t, err)
	clientSocket, serverSocket := net.Pipe()
	go func() {
		defer clientSocket.Close()
		_ = tls.Client(clientSocket, clientConfig).Handshake()
	}()
	var offered []string
	server := tls.Server(serverSocket, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		for _, id := range hello.CipherSuites {
			offered = append(offered, tls.CipherSuiteName(id))
		}
		return nil, errors.ErrUnsupported
	}})
	require.ErrorIs(t, server.Handshake(), errors.ErrUnsupported)
	assert.Regexp(t, `^(TLS_ECDHE_\w+ )+(TLS_RSA_WITH_AES_\d+_GCM_\w+ ){2}(TLS_(AES|CHACHA20)_\w+ ?)+$`, strings.Join(offered, " "))
}
