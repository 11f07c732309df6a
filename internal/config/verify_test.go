package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestVerifySettings(t *testing.T) {
	parseVerify := func(section string) (*Config, error) {
		return parseConfig("r.yaml", []byte(connectionSettings+"mappings: [{database: d, table: t, space: s, columns: [id]}]\n"+section), true)
	}
	for section, expected := range map[string]Verify{
		"":                                  {Interval: 24 * time.Hour, RowsPerSecond: 10_000},
		"verify: {interval: off}":           {RowsPerSecond: 10_000},
		"verify: {interval: 168h}":          {Interval: 168 * time.Hour, RowsPerSecond: 10_000},
		"verify: {interval: 90}":            {Interval: 90 * time.Second, RowsPerSecond: 10_000},
		"verify: {rows_per_second: 50_000}": {Interval: 24 * time.Hour, RowsPerSecond: 50_000},
	} {
		cfg, err := parseVerify(section)
		require.NoError(t, err, section)
		require.Equal(t, expected, cfg.Verify, section)
	}
	for _, interval := range []string{"0", "-1h", "7d", "false", "9000h", "NaN"} {
		_, err := parseVerify("verify: {interval: " + interval + "}")
		require.ErrorContains(t, err, "verify.interval", interval)
		require.ErrorContains(t, err, "write off to disable verification", interval)
	}
}
