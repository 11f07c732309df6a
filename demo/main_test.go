package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestDemoShowsReplicatedChanges(t *testing.T) {
	testbed.SkipIfShort(t)
	var out strings.Builder
	require.NoError(t, runDemo(t.Context(), &out, 100*time.Millisecond, 1), out.String())
	// Double quotes mark what Tarantool returned; the statements use single ones.
	require.Regexp(t, `(?s)"Porto".*\[\[0,"db-bin\.\d+",\d+\]\].*"Faro".*"gold".*Stopped everything`, out.String())
	require.Regexp(t, `page +http://127\.0\.0\.1:\d+/\n`, out.String())
	require.Contains(t, out.String(), `[1,"Éva","Faro","Portugal",1,"portrait1.jpg",["spotlight"]]`)
	require.Contains(t, out.String(), `[1,"Éva","Faro","Portuguese Republic",2,"beach.jpg",["spotlight","travel"]]`)
}

func TestDemoShowsCopies(t *testing.T) {
	testbed.SkipIfShort(t)
	var out strings.Builder
	require.NoError(t, runDemo(t.Context(), &out, 100*time.Millisecond, 2), out.String())
	require.Regexp(t, `(?s)cache1> .*"Faro".*cache2> .*"Faro".*Killing cache2.*cache2> .*"Braga","Portuguese Republic".*Stopped everything`, out.String())
}
