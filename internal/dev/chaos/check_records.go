package chaos

import "slices"

// checkRecords compares a read of a whole topic with the topic's lines in the ledger.
func checkRecords(ledger []sent, read []record, compacted bool, erased fates) error {
	var v violations
	checkOrder(&v, read)
	seen := checkRead(&v, ledger, read)
	for _, r := range read {
		if erased[r.ID] == mustBeErased {
			v.add(errNotErased, "%s", r)
		}
	}
	required := slices.DeleteFunc(slices.Clone(ledger), notKnownCommitted(ledger, seen))
	if compacted {
		required = lastOfEachKey(required)
	}
	for _, s := range required {
		switch {
		case seen[s.ID], erased[s.ID] != mustStay:
		case s.Outcome == inDoubt:
			v.add(errPartialTransaction, "%s is shown without %s", s.Transaction, s.record)
		default:
			v.add(errLost, "%s", s.record)
		}
	}
	return v.err()
}

// notKnownCommitted counts a transaction in doubt as committed once any of its records was read.
func notKnownCommitted(ledger []sent, seen map[string]bool) func(sent) bool {
	shown := map[string]bool{}
	for _, s := range ledger {
		if s.Outcome == inDoubt && s.Transaction != "" && seen[s.ID] {
			shown[s.Transaction] = true
		}
	}
	return func(s sent) bool { return s.Outcome != committed && !shown[s.Transaction] }
}

func checkOrder(v *violations, read []record) {
	last := map[partition]record{}
	for _, r := range read {
		if before, ok := last[r.partition]; ok && r.Offset <= before.Offset && r.ID != before.ID {
			v.add(errReordered, "%s came after %s", r, before)
		}
		last[r.partition] = r
	}
}

// checkRead checks each record that was read, and returns their ids.
func checkRead(v *violations, ledger []sent, read []record) (seen map[string]bool) {
	byID := map[string]sent{}
	for _, s := range ledger {
		byID[s.ID] = s
	}
	seen = map[string]bool{}
	for _, r := range read {
		switch s, known := byID[r.ID]; {
		case !known:
			v.add(errNeverSent, "%s", r)
		case seen[r.ID]:
			v.add(errRepeated, "%s", r)
		case s.Outcome == aborted:
			v.add(errAborted, "%s", r)
		case s.Outcome == truncated:
			v.add(errTruncated, "%s", r)
		case s.partition != r.partition || s.Offset != r.Offset && s.Offset != unacknowledged:
			v.add(errReordered, "%s was acknowledged as %s", r, s.record)
		case s.Key != r.Key || !sameValue(s.Value, r.Value):
			v.add(errAltered, "%s", r)
		}
		seen[r.ID] = true
	}
	return seen
}

func sameValue(a, b *string) bool {
	if a == nil || b == nil {
		return a == b
	}
	return *a == *b
}

func lastOfEachKey(ledger []sent) (last []sent) {
	type key struct {
		partition
		key string
	}
	newest := map[key]int64{}
	for _, s := range ledger {
		k := key{s.partition, s.Key}
		newest[k] = max(newest[k], s.Offset)
	}
	for _, s := range ledger {
		if s.Offset == newest[key{s.partition, s.Key}] {
			last = append(last, s)
		}
	}
	return last
}

// onlyTruncated returns the ledger as a reader of diverged records must find it.
func onlyTruncated(ledger []sent) (lines []sent) {
	for _, s := range ledger {
		if s.Outcome == truncated {
			lines = append(lines, sent{record: s.record, Outcome: committed})
		}
	}
	return lines
}

// ignoringOutcomes returns the ledger as a read-uncommitted consumer must find
// it: with all that was acknowledged, and perhaps what was not.
func ignoringOutcomes(ledger []sent) (lines []sent) {
	for _, s := range ledger {
		result := committed
		if s.Offset == unacknowledged {
			result = inDoubt
		}
		lines = append(lines, sent{record: s.record, Outcome: result})
	}
	return lines
}
