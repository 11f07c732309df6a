package config

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

const (
	defaultTarantoolPort = 3301
	// maxEndpointCount is several times the size of the largest replica set.
	maxEndpointCount = 256
)

// buildEndpoints never quotes a URI in a message, since it may contain a password.
func (s tarantoolSettings) buildEndpoints(r *report, listPath string, uris uriList, account Endpoint) []Endpoint {
	var endpoints []Endpoint
	for i, uri := range uris {
		path := appendPathIndex(listPath, i)
		// s.Port is 0 if it was rejected, which must not make the host invalid too.
		endpoint, isValid := parseURI(strings.TrimSpace(string(uri)), account, cmp.Or(int(s.Port), defaultTarantoolPort))
		if !isValid {
			r.addError(path, `is not an address; write "[user:password@]host[:port]" or the path of a socket, in quotes`)
		} else if endpoint.User == "" && endpoint.hasPassword() {
			r.addError(r.preferVariable(path, selectPasswordPath(r, "tarantool")), "has a password but no user; add tarantool.user")
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints
}

func (e Endpoint) hasPassword() bool {
	password, _ := e.ReadPassword() // resolvePassword has reported an unreadable file
	return password != ""
}

// splitURIs splits text at the commas that are not inside a password.
func splitURIs(text string) []string {
	var uris []string
	for text != "" {
		uri, remainder, _ := strings.Cut(text, ",")
		atIndex := strings.IndexByte(text, '@')
		if atIndex > len(uri) {
			_, isAddress := parseAddress(strings.TrimSpace(uri), defaultTarantoolPort)
			lastSegment := text[strings.LastIndexByte(text[:atIndex], ',')+1 : atIndex]
			if strings.Contains(uri, ":") && (!isAddress || !strings.Contains(lastSegment, ":")) {
				var address string
				address, remainder, _ = strings.Cut(text[atIndex:], ",")
				uri = text[:atIndex] + address
			}
		}
		uris = append(uris, uri)
		text = remainder
		if len(uris) > maxEndpointCount {
			return []string{""}
		}
	}
	return uris
}

// parseURI returns the endpoint of uri, with the user and password of defaultAccount where uri has none.
func parseURI(uri string, defaultAccount Endpoint, defaultPort int) (endpoint Endpoint, ok bool) {
	endpoint = defaultAccount
	address := strings.TrimPrefix(uri, "tcp://")
	atIndex := strings.LastIndexByte(address, '@')
	if atIndex >= 0 && !isSocket(trimSocketScheme(address)) {
		user, password, hasPassword := strings.Cut(address[:atIndex], ":")
		address = address[atIndex+1:]
		switch {
		case hasPassword:
			endpoint = Endpoint{User: user, Password: Secret(password)}
		case defaultAccount.hasPassword():
			endpoint.User = user
		default: // As in the C++ daemon, a user with no password logs in as guest.
			endpoint = Endpoint{}
		}
	}
	endpoint.Address, ok = parseAddress(address, defaultPort)
	return endpoint, ok
}

func parseAddress(address string, defaultPort int) (string, bool) {
	if path := trimSocketScheme(address); isSocket(path) {
		return path, true
	}
	if isDigits(address) {
		address = "localhost:" + address
	}
	host, port, ok := SplitHost(address, defaultPort)
	return net.JoinHostPort(host, strconv.Itoa(port)), ok
}

var (
	socketSchemePattern = regexp.MustCompile(`^unix(/:|://|:)`)
	hostNamePattern     = regexp.MustCompile(`^[\pL\pN_.-]+$`)
)

func trimSocketScheme(address string) string {
	return socketSchemePattern.ReplaceAllString(address, "")
}

func isSocket(address string) bool {
	return strings.HasPrefix(address, "/") || strings.HasPrefix(address, ".")
}

// SplitHost parses host, host:port, an IPv6 address, or one in brackets with or without a port.
func SplitHost(address string, defaultPort int) (host string, port int, ok bool) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
		portText = strconv.Itoa(defaultPort)
	}
	port, isPort := parsePort(portText)
	_, err = netip.ParseAddr(host)
	return host, port, isPort && (err == nil || hostNamePattern.MatchString(host))
}

func parsePort(text string) (int, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return int(port), err == nil && port > 0
}
