package config

// GetScanHostSettings returns m with the address of mysql.scan_host, and whether that is set.
func (m MySQL) GetScanHostSettings() (settings MySQL, hasScanHost bool) {
	m.Host = m.ScanHost
	m.Port = m.ScanPort
	m.Socket = ""
	if isSocket(m.ScanHost) {
		m.Host = ""
		m.Socket = m.ScanHost
	}
	return m, m.ScanHost != ""
}

func (s mysqlSettings) resolveScanHost(r *report, defaultPort int) (host string, port int) {
	if s.ScanHost == "" || isSocket(s.ScanHost) {
		return s.ScanHost, 0
	}
	host, port, isValid := SplitHost(s.ScanHost, defaultPort)
	if !isValid {
		r.addError("mysql.scan_host", "is not a host name or address; write one replica as host or host:port, without a user or a password")
	}
	return host, port
}
