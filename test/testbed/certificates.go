package testbed

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

const (
	authorityFile   = "ca.pem"
	certificateFile = "server-cert.pem"
	keyFile         = "server-key.pem"
)

// writeCertificates generates a certificate authority and a loopback certificate signed by it. The
// keys are RSA, the only type that every source supports.
func writeCertificates(dir string) error {
	const bits = 2048
	authorityKey, authorityErr := rsa.GenerateKey(rand.Reader, bits)
	serverKey, serverErr := rsa.GenerateKey(rand.Reader, bits)
	if err := errors.Join(authorityErr, serverErr); err != nil {
		return err
	}
	notBefore := time.Now().Add(-time.Hour)
	notAfter := time.Now().AddDate(0, 1, 0)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "testbed authority"}, NotBefore: notBefore, NotAfter: notAfter,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	server := &x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, NotBefore: notBefore, NotAfter: notAfter,
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.ParseIP(Host)},
	}
	authorityDER, authorityErr := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	serverDER, serverErr := x509.CreateCertificate(rand.Reader, server, authority, serverKey.Public(), authorityKey)
	if err := errors.Join(authorityErr, serverErr); err != nil {
		return err
	}
	writePEM := func(name, blockType string, der []byte) error {
		return os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}), 0o600)
	}
	return errors.Join(
		writePEM(authorityFile, "CERTIFICATE", authorityDER),
		writePEM(certificateFile, "CERTIFICATE", serverDER),
		writePEM(keyFile, "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(serverKey)),
	)
}
