package chaos

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnErasureMustTakeItsRecordsAndNoOthers(t *testing.T) {
	old, other := record{first, "old", 0, "k", nil}, record{first, "other", 1, "l", nil}
	meanwhile, later := record{first, "meanwhile", 2, "k", nil}, record{first, "later", 3, "k", nil}
	ledger := []sent{{old, committed, ""}, {other, committed, ""}, {meanwhile, committed, ""}, {later, committed, ""}}
	for name, test := range map[string]struct {
		finished bool
		read     []record
		want     []error
	}{
		"all that it could take":       {true, []record{other, later}, nil},
		"all that it had to take":      {true, []record{other, meanwhile, later}, nil},
		"an erased record is back":     {true, []record{old, other, later}, []error{errNotErased}},
		"another key has gone":         {true, []record{later}, []error{errLost}},
		"a later record has gone":      {true, []record{other}, []error{errLost}},
		"unfinished, and took nothing": {false, []record{old, other, meanwhile, later}, nil},
		"unfinished, and took all":     {false, []record{other, later}, nil},
		"unfinished, and took another": {false, []record{old, meanwhile, later}, []error{errLost}},
	} {
		t.Run(name, func(t *testing.T) {
			e := erasure{
				Topic: first.Topic, Values: []string{"k"}, Finished: test.finished,
				Before: extents{first: {End: 2}}, After: extents{first: {End: 3}},
			}
			requireOnly(t, checkRecords(ledger, test.read, false, fatesOf(ledger, []erasure{e}, nil)), test.want...)
		})
	}
}

func TestAnErasureTakesOnlyTheHistoriesThatTheArchiveHad(t *testing.T) {
	lost := [][2]int64{{8, 10}}
	ledger := []sent{{record{first, "lost", 9, "k", nil}, truncated, ""}, {record{first, "new", 9, "k", nil}, committed, ""}}
	fatesAt := func(listed extent) fates {
		at := extents{first: listed}
		e := erasure{Topic: first.Topic, Values: []string{"k"}, Finished: true, Before: at, After: at}
		return fatesOf(ledger, []erasure{e}, map[partition][][2]int64{first: lost})
	}
	require.Empty(t, fatesAt(extent{End: 9}))
	require.Equal(t, fates{"lost": mustBeErased}, fatesAt(extent{End: 10}))
	require.Equal(t, fates{"lost": mustBeErased}, fatesAt(extent{End: 8, Diverged: lost}))
	require.Equal(t, fates{"lost": mustBeErased, "new": mustBeErased}, fatesAt(extent{End: 10, Diverged: lost}))
}
