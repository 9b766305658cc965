package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

func (c *checker) checkStore(ctx context.Context) Finding {
	if dir := c.enclosingLogDir(c.StoreDir); c.StoreDir != "" && dir != "" {
		return failed(c.StoreDir+" is inside the log directory "+dir+", and Kafka does not start with a stranger there",
			"set store to a directory on another disk")
	}
	s, err := c.OpenStore(ctx)
	missing := errors.Is(err, store.ErrNoBucket)
	switch {
	case err == nil:
		c.store = s
		return ok("%s can be listed", c.StoreName)
	case missing && c.StoreDir != "":
		if err := canWrite(c.StoreDir); err != nil {
			return failed(fmt.Sprintf("as %s: %v", thisUser(), err), "create "+c.StoreDir+", and give it to the agent's user")
		}
		fallthrough
	case missing && c.CreateBucket:
		return warning(c.StoreName+" does not exist yet, so it cannot be checked",
			"create it, or start the agent, which will; then run doctor again")
	case missing:
		return failed(err.Error(), "correct store, or create the bucket")
	case errors.Is(err, store.ErrDenied):
		return storeFailed(err,
			"give doctor the agent's environment; if the credentials are right, grant "+c.permissionName(listing))
	}
	return storeFailed(err, "correct store; a private authority goes in its ca_file parameter")
}

// adviser is a store's error that knows which parameter of the URL may mend it.
type adviser interface {
	error
	Advice() string
}

// storeFailed prefers the store's own advice to the usual fix.
func storeFailed(err error, fix string) Finding {
	if a, ok := errors.AsType[adviser](err); ok {
		return failed(strings.Replace(err.Error(), "; "+a.Advice(), "", 1), a.Advice())
	}
	return failed(err.Error(), fix)
}

func (c *checker) checkConditions(ctx context.Context) Finding {
	if !c.writable {
		return skipped("a store that can be written and read")
	}
	err := store.Probe(ctx, c.store, layout.ProbePrefix)
	switch {
	case errors.Is(err, store.ErrDenied):
		return failed(err.Error(), "grant "+c.permissionName(writing)+", and leave If-Match and If-None-Match allowed")
	case err != nil:
		return storeFailed(err,
			"use a store that honours If-Match and If-None-Match on writes, with no proxy or cache that drops them")
	}
	return ok("one of several racing writers wins")
}

func (c *checker) checkArchive(ctx context.Context) Finding {
	claim := c.Claim
	if c.metadata != nil {
		claim.ClusterID = c.metadata.ClusterID
	}
	if c.store == nil || claim.Cluster == "" && claim.ClusterID == "" {
		return skipped("the store and the brokers")
	}
	var record manifest.ArchiveRecord
	a, err := claim.Find(ctx, c.store)
	if err == nil {
		c.archive = a
		record, err = a.Record(ctx)
	}
	switch {
	case errors.Is(err, manifest.ErrNoArchive):
		c.newArchive = true
		return ok("none yet; the agent will create it")
	case errors.Is(err, manifest.ErrNeedsUpgrade):
		return failed(err.Error(),
			"run that sediment upgrade, which shows what it would do; or turn compression and encrypt_to off")
	case errors.Is(err, store.ErrDenied):
		return failed(err.Error(), "grant "+c.permissionName(reading))
	case errors.Is(err, manifest.ErrNeedsRepair):
		return failed(err.Error(), "run that sediment repair, which shows what it would do")
	case err != nil:
		return failed(err.Error(), "set store, cluster and entropy_bits as this cluster's other agents have them, "+
			"or give cluster a new name to start another archive")
	case record.Hold:
		return warning(a.Cluster()+" is on hold, so nothing in it expires",
			"sediment hold --release --cluster="+a.Cluster()+", once the reason has passed")
	}
	return checkSuccession(ctx, a, record.Succeeds())
}

// checkSuccession is the check of an archive that is otherwise sound, for what restores have done to it.
func checkSuccession(ctx context.Context, a *manifest.Archive, s manifest.Succession) Finding {
	if len(s.Restoring) > 0 {
		return warning("a restore has not finished with "+formatNames(s.Restoring)+", so the agent waits with those topics",
			"if it has stopped, run the same sediment restore again")
	}
	sources := slices.Concat(s.Continues, s.Clones)
	for _, name := range sources {
		if _, err := manifest.Open(ctx, a.Store(), name); err != nil {
			return warning(fmt.Sprintf("%s has history in archive %s, which cannot be opened: %v", a.Cluster(), name, err),
				"let the agent's credentials reach that archive too; if they do, see sediment verify --cluster="+a.Cluster())
		}
	}
	// The agent's credentials need not reach a later archive.
	if later, _ := archive.Successors(ctx, a); len(later) > 0 {
		return warning(fmt.Sprintf("%s has adopted topics of %s, and no more of their records are archived from this cluster",
			formatNames(later), a.Cluster()), "send their producers to the restored topics; sediment ls --cluster="+a.Cluster()+" names them")
	}
	if len(sources) > 0 {
		return ok("%s, with history in %s", a.Cluster(), formatNames(sources))
	}
	return ok("%s, with no sign of another cluster", a.Cluster())
}

// A clock this far out upsets margins and the ages of entries, and one much
// further out makes stores refuse signatures.
const warnedSkew, failedSkew = 30 * time.Second, 5 * time.Minute

func (c *checker) checkClock(ctx context.Context) Finding {
	if c.store == nil {
		return skipped("the store")
	} else if c.StoreDir != "" {
		return skipped("a store with a clock of its own")
	}
	before := c.Now()
	storeTime, err := c.store.Now(ctx)
	if err != nil {
		return failed(err.Error(), "let the store's Date header through; nothing expires without it")
	}
	// The store read its clock at some time during the request.
	skew, direction := before.Sub(storeTime), "ahead of"
	if skew < 0 {
		skew, direction = max(storeTime.Sub(c.Now()), 0), "behind"
	}
	detail := fmt.Sprintf("this machine is %s %s the store", skew.Round(time.Second), direction)
	const fix = "keep time with NTP (timedatectl set-ntp true) here and on the store's servers"
	switch {
	case skew > failedSkew:
		return failed(detail, fix)
	case skew > warnedSkew:
		return warning(detail, fix)
	}
	return ok("within %s of the store's", skew.Truncate(time.Second)+time.Second)
}
