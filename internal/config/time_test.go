package config

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestParseTime(t *testing.T) {
	// A date must not depend on the zone of the machine, which now carries.
	now := time.Date(2026, 3, 1, 17, 0, 0, 0, time.FixedZone("east", 5*3600))
	for text, want := range map[string]string{
		"2026-01-31T12:00:00Z":      "2026-01-31T12:00:00Z",
		"2026-01-31t12:00:00.25z":   "2026-01-31T12:00:00.25Z",
		"2026-01-31T12:00:00+02:00": "2026-01-31T10:00:00Z",
		"2026-01-31":                "2026-01-31T00:00:00Z",
		"1769860800001":             "2026-01-31T12:00:00.001Z",
		"0":                         "1970-01-01T00:00:00Z",
		"1500":                      "1970-01-01T00:00:01.5Z",
		"100000000000":              "1973-03-03T09:46:40Z",
		"253402300799999":           "9999-12-31T23:59:59.999Z",
		"100000000":                 "1970-01-02T03:46:40Z",
		"999999999999999":           "33658-09-27T01:46:39.999Z",
		"9999999999999999":          "318857-05-20T17:46:39.999Z",
		"1000000000000000000":       "31690708-07-05T01:46:40Z",
		"999999999s":                "1994-06-23T10:13:21Z",
		"9223372036854775807":       "292278994-08-17T07:12:55.807Z",
		"@1769860800s":              "2026-01-31T12:00:00Z",
		"@1769860800.25S":           "2026-01-31T12:00:00.25Z",
		"@1769860800ms":             "1970-01-21T11:37:40.8Z",
		"@1769860800000001us":       "2026-01-31T12:00:00.000001Z",
		"@1769860800000000001ns":    "2026-01-31T12:00:00.000000001Z",
		"315360000s":                "2016-03-03T12:00:00Z",
		"2592000000ms":              "2026-01-30T12:00:00Z",
		"2h":                        "2026-03-01T10:00:00Z",
		"1d12h":                     "2026-02-28T00:00:00Z",
	} {
		got, err := ParseTime(text, now)
		require.NoError(t, err, text)
		require.Equal(t, want, got.UTC().Format(time.RFC3339Nano), text)
	}
}

func TestParseTimeRefuses(t *testing.T) {
	for _, text := range []string{
		"", "yesterday", "-1", "-2h", "1.5", "6M", "2026-02-30", "31/01/2026", "9223372036854775808",
		"@", "@5", "@1769860800000", "@-1s", "@2h", "@9223372036854775807s",
		"2026-01-31T12:00:00", // in which zone?
	} {
		_, err := ParseTime(text, time.Now())
		require.ErrorContains(t, err, strconv.Quote(text)+" is not a time")
	}
}

func TestParseTimeNamesAnotherUnit(t *testing.T) {
	for text, unit := range map[string]string{
		"1769860800": "seconds", "1769860800.0": "seconds", "@1769860800": "seconds", "1769860800s": "seconds",
		"1769860800000ms":  "milliseconds",
		"1769860800000000": "microseconds", "1769860800000000us": "microseconds",
		"1769860800000000000": "nanoseconds",
	} {
		_, err := ParseTime(text, time.Now())
		require.ErrorContains(t, err, "looks like epoch "+unit, text)
		offered := regexp.MustCompile(`write (\S+) for 2026-01-31T12:00:00Z`).FindStringSubmatch(err.Error())
		require.NotNil(t, offered, err)
		got, err := ParseTime(offered[1], time.Now())
		require.NoError(t, err)
		require.EqualValues(t, 1769860800, got.Unix())
	}
}

func TestDoubtfulTime(t *testing.T) {
	for text, want := range map[string]bool{
		"0": false, "1769860800000": false, "@1500ms": false, "2h": false,
		"3600": true, "946684800": true, "202601311200": true, "20260131120000": true, "9999999999999999": true,
	} {
		require.Equal(t, want, DoubtfulTime(text), text)
	}
}

func FuzzParseTime(f *testing.F) {
	for _, text := range []string{"0", "99999999", "100000000", "99999999999", "253402300800000", "@1.5s", "1769860800s"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseTime(text, time.Now())
		if n, notBare := strconv.ParseUint(text, 10, 63); err == nil && notBare == nil {
			require.EqualValues(t, n, got.UnixMilli())
			year := got.UTC().Year()
			require.Equal(t, n > 0 && (year < 2002 || year > 2099), DoubtfulTime(text))
		}
	})
}
