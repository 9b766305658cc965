package store

import (
	"context"
	"iter"
)

// ColdLister is a [Store] whose objects have storage classes. A class is cold if it charges
// for a minimum storage time, and so for deleting an object early, or if it is unknown.
// A store that is no ColdLister has nothing cold.
type ColdLister interface {
	// ListCold is [Store.List] for only the objects that are in a cold class now, and costs as much.
	ListCold(ctx context.Context, prefix string) iter.Seq2[Object, error]

	// WritesCold reports whether the store is set to write records in a cold class.
	// It knows nothing of the bucket's own default.
	WritesCold() bool
}
