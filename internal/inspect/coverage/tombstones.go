package coverage

import "time"

// byTombstones returns how long compaction keeps a tombstone, and how much of
// that time the waiting records may have used. One that was removed along with
// its key before the first upload is not needed.
func (j judgment) byTombstones() (kept, waited time.Duration) {
	if !j.keeping.Compacts {
		return endless, 0
	}
	// Compaction leaves the active segment alone. Brokers do not tell where that begins,
	// but an agent uploads the others at once, so what waits no longer than usual is in it.
	if age, _ := j.age(); age > j.patience() {
		waited = age
	}
	if a := j.archived; a != nil && !a.firstUpload.IsZero() {
		waited = min(waited, max(j.now.Sub(a.firstUpload), 0))
	}
	return seconds(float64(j.keeping.TombstoneMs) / 1000), waited
}

func (j judgment) checkTombstones() finding {
	_, dated := j.age()
	if kept, waited := j.byTombstones(); dated && waited > kept/2 {
		return finding{AtRisk, "Unarchived records have used more than half of delete.retention.ms, after which compaction " +
			"can remove a deletion. Let the agent catch up, lower max_upload_interval, or raise delete.retention.ms."}
	}
	return finding{}
}

func (j judgment) checkDeletions() finding {
	const reason = "Deletions may be missing: compaction may have removed tombstones before they were archived, " +
		"so a restore can bring deleted keys back."
	switch {
	case len(j.archived.missingDeletions) == 0:
		return finding{}
	case j.AcceptLost:
		return finding{Lost, reason}
	}
	return finding{Lost, reason + " Archive the topic afresh under another --cluster, or pass --accept lost."}
}
