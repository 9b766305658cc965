package storetest_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/store"
)

func (r *fixture) coldKeys() (keys []string) {
	for object, err := range r.store.(store.ColdLister).ListCold(r.Context(), "p/") {
		require.NoError(r, err)
		keys = append(keys, object.Key)
	}
	return keys
}

// The servers run no lifecycle rules, so the proxy changes the class in their listings.
func TestAListingTellsWhichObjectsAreCold(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		c := map[string]struct {
			option, usual string
			warm, cold    []string
		}{
			"s3": {
				"storage_class", "STANDARD",
				[]string{"INTELLIGENT_TIERING", "REDUCED_REDUNDANCY"},
				[]string{"STANDARD_IA", "ONEZONE_IA", "GLACIER_IR", "GLACIER", "DEEP_ARCHIVE", "NEW", ""},
			},
			"azure": {"access_tier", "Hot", []string{"Premium"}, []string{"Cool", "Cold", "Archive", "New"}},
			"gcs": {
				"storage_class", "STANDARD", []string{"REGIONAL", "MULTI_REGIONAL"}, []string{"NEARLINE", "COLDLINE", "ARCHIVE", "NEW", ""},
			},
		}[r.name]
		r.seed("p/a.log", []byte("a"))
		r.seed("q/b.log", []byte("b"))
		require.Empty(r, r.coldKeys())
		require.False(r, r.store.(store.ColdLister).WritesCold())

		coldAs := func(class string) []string {
			r.Inject(testenv.Rule{Times: 1, Fault: func(e *testenv.Exchange) {
				response := e.Forward()
				response.Body = bytes.ReplaceAll(response.Body, []byte(c.usual), []byte(class))
				e.Reply(response)
			}})
			return r.coldKeys()
		}
		for _, class := range c.warm {
			require.Empty(r, coldAs(class), class)
		}
		for _, class := range c.cold {
			require.Equal(r, []string{"p/a.log"}, coldAs(class), class)
		}

		r.with(c.option + "=" + strings.ToLower(c.cold[0]))
		require.True(r, r.store.(store.ColdLister).WritesCold())
	})
}
