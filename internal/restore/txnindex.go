package restore

// txnIndex builds Kafka's .txnindex files, by which a broker tells a
// read_committed consumer what to hide. An abort goes in the segment of its marker.
type txnIndex struct {
	// open has the first offset of each producer's open transaction.
	open    map[int64]int64
	aborted []byte
}

func (x *txnIndex) Data(producer int64, _ int16, offset int64) {
	if _, open := x.open[producer]; !open {
		x.open[producer] = offset
	}
}

func (x *txnIndex) Marker(producer, offset int64, commit bool) {
	first, open := x.open[producer]
	delete(x.open, producer)
	if !open || commit {
		return
	}
	// A broker's search ends at the first element whose stable offset is past the fetch.
	stable := offset + 1
	for _, other := range x.open {
		stable = min(stable, other)
	}
	const version = 0
	x.aborted = be.AppendUint16(x.aborted, version)
	for _, field := range []int64{producer, first, offset, stable} {
		x.aborted = be.AppendUint64(x.aborted, uint64(field))
	}
}

// flush returns the elements since the last call.
func (x *txnIndex) flush() (aborted []byte) {
	aborted, x.aborted = x.aborted, nil
	return aborted
}
