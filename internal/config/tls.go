package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// TLS holds the encryption settings of the source connection. The zero value verifies
// the server against the system's certificate authorities.
type TLS struct {
	CA, Cert, Key string // paths of PEM files
	ServerName    string
	SkipVerify    bool
}

// BuildClientConfig reads the certificate files and returns the settings for a connection to host.
func (t *TLS) BuildClientConfig(host string) (*tls.Config, error) {
	clientConfig := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		CipherSuites:       listCipherSuites(),
		ServerName:         cmp.Or(t.ServerName, host, "localhost"),
		InsecureSkipVerify: t.SkipVerify,
	}
	if t.CA != "" {
		pem, err := os.ReadFile(t.CA)
		if err != nil {
			return nil, fmt.Errorf("read mysql.tls.ca: %w; name a readable PEM file", err)
		}
		clientConfig.RootCAs = x509.NewCertPool()
		if !clientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("mysql.tls.ca: %s contains no certificate; name the certificate authority's PEM file", t.CA)
		}
	}
	if t.Cert != "" {
		certificate, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			return nil, fmt.Errorf("read mysql.tls.cert and key: %w; name a matching pair of PEM files", err)
		}
		clientConfig.Certificates = []tls.Certificate{certificate}
	}
	return clientConfig, nil
}

// listCipherSuites adds AES-GCM with RSA key exchange to Go's secure suites, since many builds of MySQL 5.7
// have no ECDHE. These two lack forward secrecy, and crypto/tls offers them after every ECDHE suite.
func listCipherSuites() []uint16 {
	var ids []uint16
	for _, suite := range tls.CipherSuites() {
		ids = append(ids, suite.ID)
	}
	return append(ids, tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384)
}

type tlsSettings struct {
	IsEnabled  *bool    `key:"="`
	CA         filePath `key:"ca"`
	Cert       filePath `key:"cert"`
	Key        filePath `key:"key"`
	ServerName string   `key:"server_name"`
	SkipVerify bool     `key:"skip_verify"`
}

// buildTLS returns nil if TLS is disabled. A variable for one of its keys overrides `tls: false` in the configuration file.
func (s tlsSettings) buildTLS(r *report) *TLS {
	t := TLS{CA: string(s.CA), Cert: string(s.Cert), Key: string(s.Key), ServerName: s.ServerName, SkipVerify: s.SkipVerify}
	isFalse := s.IsEnabled != nil && !*s.IsEnabled
	isVariable := r.variables["mysql.tls."+shorthandKey] != ""
	if !r.isSet("mysql.tls") || isFalse && (isVariable || t == TLS{}) {
		return nil
	}
	if t.Cert != "" && t.Key == "" {
		r.addError("mysql.tls.cert", "is set without mysql.tls.key; set both, or neither")
	}
	if t.Key != "" && t.Cert == "" {
		r.addError("mysql.tls.key", "is set without mysql.tls.cert; set both, or neither")
	}
	if t.SkipVerify && t.CA != "" {
		r.addError(r.preferVariable("mysql.tls.skip_verify", "mysql.tls.ca"), "is in conflict: skip_verify would leave ca unused; remove one of them")
	}
	return &t
}
