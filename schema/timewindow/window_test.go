package timewindow

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSplitRecognizesWindows(t *testing.T) {
	for condition, expected := range map[string]Window{
		"at > NOW()":                                          {Cutoff: "NOW()"},
		"c.`at` >= current_timestamp":                         {Cutoff: "NOW()", IsInclusive: true},
		"((now(3) - interval 24 hour < app.c.at))":            {Cutoff: "NOW(3) - INTERVAL 24 HOUR"},
		"UTC_DATE <= at":                                      {Cutoff: "UTC_DATE()", IsInclusive: true},
		"at > DATE_SUB(CURRENT_DATE(), INTERVAL 1 MONTH)":     {Cutoff: "CURDATE() - INTERVAL 1 MONTH"},
		"at > DATE_ADD(NOW(), INTERVAL -1 DAY)":               {Cutoff: "NOW() + INTERVAL -1 DAY"},
		"at > SUBDATE(UTC_TIMESTAMP(), 3 + 4)":                {Cutoff: "UTC_TIMESTAMP() - INTERVAL (3 + 4) DAY"},
		"at > TIMESTAMPADD(MINUTE, -5, NOW())":                {Cutoff: "NOW() + INTERVAL -5 MINUTE"},
		"at > DATE(NOW() - INTERVAL '1:30' HOUR_MINUTE)":      {Cutoff: "DATE(NOW() - INTERVAL '1:30' HOUR_MINUTE)"},
		"at > UNIX_TIMESTAMP() - 7*24*3600":                   {Cutoff: "UNIX_TIMESTAMP() - 7 * 24 * 3600", IsNumeric: true},
		"at > (UNIX_TIMESTAMP() - 60) * 1000":                 {Cutoff: "(UNIX_TIMESTAMP() - 60) * 1000", IsNumeric: true},
		"at > 1000 * UNIX_TIMESTAMP(NOW() - INTERVAL 1 HOUR)": {Cutoff: "1000 * UNIX_TIMESTAMP(NOW() - INTERVAL 1 HOUR)", IsNumeric: true},
		"at + (60 - 1) > UNIX_TIMESTAMP()":                    {Cutoff: "UNIX_TIMESTAMP() - (60 - 1)", IsNumeric: true},
		"at >= 86400 * (UNIX_TIMESTAMP() DIV 86400)":          {Cutoff: "86400 * (UNIX_TIMESTAMP() DIV 86400)", IsNumeric: true, IsInclusive: true},
		"at > NOW() - INTERVAL 7200 / (2 * 30) MINUTE":        {Cutoff: "NOW() - INTERVAL 7200 / (2 * 30) MINUTE"},
		"at IS NULL OR at > NOW()":                            {Cutoff: "NOW()", IncludesNull: true},
		"((at > NOW()) OR (AT IS NULL))":                      {Cutoff: "NOW()", IncludesNull: true},
	} {
		windows, rest, err := Split(condition)
		require.NoError(t, err, condition)
		expected.Column = "at"
		assert.Equal(t, []Window{expected}, windows, condition)
		assert.Empty(t, rest, condition)
	}
}

func TestSplitKeepsOtherConjuncts(t *testing.T) {
	for condition, expected := range map[string]string{
		" now = 'NOW()'  OR t.current_date = UNIX_TIMESTAMP(a)": " now = 'NOW()'  OR t.current_date = UNIX_TIMESTAMP(a)",
		"a BETWEEN 1 AND 2 AND at > NOW() AND (b OR c)":         "a BETWEEN 1 AND 2 AND (b OR c)",
		"(a && (at > NOW() AND b)) AND end > NOW()":             "a AND b",
		"CASE WHEN a AND b OR c THEN 1 END AND at > NOW()":      "CASE WHEN a AND b OR c THEN 1 END",
		"a -- comment\nAND at > NOW() AND b":                    "a -- comment\n AND b",
		"at + INTERVAL 1 DAY > NOW()":                           "(`at` + INTERVAL 1 DAY) IS NOT NULL",
		"at IS NULL OR ADDDATE(at, 1) > NOW()":                  "(`at` IS NULL OR (`at` + INTERVAL 1 DAY) IS NOT NULL)",
	} {
		_, rest, err := Split(condition)
		require.NoError(t, err, condition)
		assert.Equal(t, expected, rest, condition)
	}
	assert.Equal(t, []string{"a", "b"}, ListColumns("a > NOW() AND b > NOW() AND A > CURDATE() AND c > 1"))
}

func TestSplitRejectsOtherUsesOfClock(t *testing.T) {
	// ^ marks the expected offset.
	for marked, expectedReason := range map[string]string{
		"a AND at ^< NOW()":                       "rows would appear",
		"NOW() ^>= at":                            "as in `at` >= NOW()",
		"at ^= CURDATE()":                         "rows would appear",
		"at > NOW() ^- 3600":                      "write an interval",
		"^at + INTERVAL 1 MONTH > NOW()":          "as in `at` > NOW() - INTERVAL 1 MONTH",
		"a OR b AND at > ^NOW()":                  supportedForm,
		"b IS NULL OR at > ^NOW()":                supportedForm,
		"at IS NULL OR at > ^NOW() OR b":          supportedForm,
		"NOT at > ^NOW()":                         supportedForm,
		"^NOW() BETWEEN a AND b":                  supportedForm,
		"DATEDIFF(^NOW(), at) < 7":                supportedForm,
		"at > ^CURTIME()":                         supportedForm,
		"at > ^NOW() - INTERVAL days DAY":         supportedForm,
		"at > ^UNIX_TIMESTAMP() * -1":             supportedForm,
		"at > 5 - ^UNIX_TIMESTAMP()":              supportedForm,
		"at + INTERVAL 1 DAY > ^UNIX_TIMESTAMP()": supportedForm,
		"at > ^NOW() -":                           supportedForm,
		"^at > NOW() AND":                         "lacks an operand",
	} {
		_, _, err := Split(strings.Replace(marked, "^", "", 1))
		var windowError *Error
		require.ErrorAs(t, err, &windowError, marked)
		assert.Equal(t, strings.Index(marked, "^"), windowError.Offset, marked)
		assert.Contains(t, windowError.Reason, expectedReason, marked)
	}
}
