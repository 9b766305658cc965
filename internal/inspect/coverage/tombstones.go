package coverage

import "time"

// byTombstones returns how long compaction keeps a tombstone, and how much of
// that time the waiting records may have used. One that was removed along with
// its key before the first upload is not needed.
func (e evaluation) byTombstones() (kept, waited time.Duration) {
	if !e.configs.Compacts {
		return noLimit, 0
	}
	// Compaction leaves the active segment alone. Brokers do not tell where that begins,
	// but an agent uploads the others at once, so what waits no longer than usual is in it.
	if age, _ := e.age(); age > e.maxUploadDelay() {
		waited = age
	}
	if a := e.archived; a != nil && !a.firstUpload.IsZero() {
		waited = min(waited, max(e.now.Sub(a.firstUpload), 0))
	}
	return seconds(float64(e.configs.TombstoneMs) / 1000), waited
}

func (e evaluation) checkTombstones() finding {
	_, dated := e.age()
	if kept, waited := e.byTombstones(); dated && waited > kept/2 {
		return finding{AtRisk, "Unarchived records have used more than half of delete.retention.ms, after which compaction " +
			"can remove a deletion. Let the agent catch up, lower max_upload_interval, or raise delete.retention.ms."}
	}
	return finding{}
}

func (e evaluation) checkDeletions() finding {
	const reason = "Deletions may be missing: compaction may have removed tombstones before they were archived, " +
		"so a restore can bring deleted keys back."
	switch {
	case len(e.archived.missingDeletions) == 0:
		return finding{}
	case e.AcceptLost:
		return finding{Lost, reason}
	}
	return finding{Lost, reason + " Archive the topic afresh under another --cluster, or pass --accept lost."}
}
