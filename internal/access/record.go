// Package access keeps a cluster's ACLs and client quotas in the archive's catalog, and
// restores them. docs/format.md specifies the records, and docs/permissions.md the restore.
package access

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sediment-kafka/sediment/internal/versioned"
)

const format = 1

// header is what the two records share. Its times are by the store's clock.
type header struct {
	Format int `json:"format"`
	// Changed is when the record was last written.
	Changed time.Time `json:"changed"`
	// EmptySince is when the cluster began to list nothing, while the record still has the list from before.
	EmptySince time.Time `json:"empty_since,omitzero"`
}

type aclRecord struct {
	header
	ACLs    []acl        `json:"acls,omitempty"`
	Removed []removedACL `json:"removed,omitempty"`
}

// removedACL is a topic's own ACL that the cluster no longer has.
type removedACL struct {
	acl
	At time.Time `json:"at"`
	// TopicDeleted means that the topic went at about the same time. Otherwise the ACL counts as revoked.
	TopicDeleted bool `json:"topic_deleted,omitzero"`
}

type quotaRecord struct {
	header
	Quotas []quota `json:"quotas,omitempty"`
}

// quota is the limits of one entity, such as a user.
type quota struct {
	// Entity is in order of type.
	Entity []component        `json:"entity"`
	Values map[string]float64 `json:"values"`
}

type component struct {
	Type string `json:"type"`
	// Name is nil for the default of the type.
	Name *string `json:"name"`
}

func (q quota) entity() (entity kadm.ClientQuotaEntity) {
	for _, c := range q.Entity {
		entity = append(entity, kadm.ClientQuotaEntityComponent(c))
	}
	return entity
}

// key identifies the entity. Names are quoted, since a client id may be any text.
func (q quota) key() (key string) {
	for _, c := range q.Entity {
		key += " " + c.Type
		if c.Name != nil {
			key += fmt.Sprintf("=%q", *c.Name)
		}
	}
	return key
}

var (
	aclCodec   = versioned.Codec[aclRecord]{Format: format, Check: (*aclRecord).check}
	quotaCodec = versioned.Codec[quotaRecord]{Format: format, Check: (*quotaRecord).check}
)

func (r *aclRecord) check() error {
	for _, a := range r.ACLs {
		if err := a.check(); err != nil {
			return err
		}
	}
	for _, removed := range r.Removed {
		if err := removed.check(); err != nil {
			return err
		}
	}
	return nil
}

func (a acl) check() error {
	if a.Pattern != literal && a.Pattern != prefixed || a.Permission != allow && a.Permission != deny {
		return fmt.Errorf("the ACL %s has no known pattern type or permission type", a)
	}
	return nil
}

func (r *quotaRecord) check() error {
	for _, q := range r.Quotas {
		if len(q.Entity) == 0 {
			return errors.New("a quota has no entity")
		}
	}
	return nil
}
