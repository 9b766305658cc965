package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/manifest"
)

const lostKey = "a lost key is a lost archive: without the secret key or KMS key of a recipient, nobody can read the records"

// checkRecipients encrypts to each set of recipients, as an upload would.
func (c *checker) checkRecipients(ctx context.Context) Finding {
	var encrypter keys.Encrypter
	var names, alone []string
	for _, encoding := range c.Encodings {
		to := encoding.EncryptTo
		if to.IsZero() {
			continue
		}
		if err := encrypter.Check(ctx, to); err != nil {
			return failed(err.Error(), "correct encrypt_to; for a key in AWS KMS, "+
				"give doctor the agent's environment, enable the key, and grant kms:Encrypt on it")
		}
		names = append(names, to.Names()...)
		if len(to.List()) == 1 {
			alone = append(alone, to.Names()...)
		}
	}
	switch {
	case len(names) == 0:
		return ok("none; without encrypt_to, the agent does not encrypt records")
	case len(alone) > 0:
		return warning("some topics have only one recipient ("+formatNames(alone)+"), and "+lostKey,
			"add a second recipient to encrypt_to, such as an escrow key, and keep its secret key somewhere else")
	}
	return ok("can encrypt to %s; %s", formatNames(names), lostKey)
}

// checkEncryptedTopics finds the topics that the agent would refuse to store in the clear.
func (c *checker) checkEncryptedTopics(ctx context.Context) Finding {
	switch {
	case c.archive == nil && !c.newArchive:
		return skipped("the archive")
	case c.archive == nil || c.archive.Format() < manifest.Format2:
		return ok("none in the archive")
	}
	topics, unread, err := c.archive.Topics(ctx, func(name, _ string) bool { return c.Upload(name) })
	if err != nil {
		return failed(err.Error(), "grant "+c.permissionName(reading)+" and "+c.permissionName(listing))
	}
	topics = slices.DeleteFunc(topics, func(t manifest.Topic) bool { return t.State != manifest.Live || len(t.Recipients) == 0 })
	var refused, recipients []string
	for _, t := range topics {
		if c.Encoding(t.Name).EncryptTo.IsZero() {
			refused, recipients = append(refused, t.Name), append(recipients, t.Recipients...)
		}
	}
	switch {
	case len(refused) > 0:
		return failed("these settings have no recipients for "+formatNames(refused)+
			", which the archive has encrypted; the agent uploads nothing of such a topic",
			"set encrypt_to as the other agents have it; the recipients so far are "+formatNames(recipients))
	case len(unread) > 0:
		return warning(fmt.Sprintf("cannot tell for %s: %v", plural(len(unread), "topic"), unread[0]),
			"sediment verify, which names each record that cannot be read")
	case len(topics) == 0:
		return ok("none that these settings upload")
	}
	return ok("these settings have recipients for %s", plural(len(topics), "encrypted topic"))
}
