package status

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// FetchableTopics has the topic of each partition that has FetchableOffsets.
func (r Report) FetchableTopics() (topics []string) {
	for _, p := range r.Partitions {
		if p.FetchableOffsets > 0 {
			topics = append(topics, p.Topic)
		}
	}
	return topics
}

// Fetchable spells what the archive lacks and the brokers still serve, or is "".
func (r Report) Fetchable() string {
	var offsets int64
	for _, p := range r.Partitions {
		offsets += p.FetchableOffsets
	}
	if offsets == 0 {
		return ""
	}
	return fmt.Sprintf("%s %s in %s, which the brokers still serve and the agent cannot read from disk",
		humanize.Comma(offsets), english.PluralWord(int(min(offsets, 2)), "offset", ""),
		english.Plural(len(r.FetchableTopics()), "partition", ""))
}
