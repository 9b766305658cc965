package restore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/versioned"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

const seedFormat = 1

type phase string

const (
	planning  phase = "planning"
	staging   phase = "staging"
	placing   phase = "placing"
	creating  phase = "creating"
	finished  phase = "finished"
	cancelled phase = "cancelled"
)

// phases are in order. Any but the last can also end in cancelled, and placing can go back to staging.
var phases = []phase{planning, staging, placing, creating, finished}

func (p phase) next() phase { return phases[slices.Index(phases, p)+1] }

// seedState is how far a cluster's latest seeding has got. It is small, since every host polls it.
type seedState struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// Previous is the id of the seeding before, if that one finished.
	Previous    string `json:"previous,omitzero"`
	Request     string `json:"request"`
	Coordinator int32  `json:"coordinator"`
	Phase       phase  `json:"phase"`
	// Round counts the times that a host has taken its replicas back out of place.
	Round int `json:"round,omitzero"`
	// Reason says why it was cancelled.
	Reason string `json:"reason,omitzero"`
}

func (s *seedState) check() error {
	if layout.CheckCluster(s.ID) != nil || s.Phase != cancelled && !slices.Contains(phases, s.Phase) {
		return fmt.Errorf("id %q in phase %q is not a restore's", s.ID, s.Phase)
	}
	return nil
}

// awaitedMark returns what each host must have reported before the next phase, or "".
func (s seedState) awaitedMark() string {
	switch s.Phase {
	case staging:
		return "staged"
	case placing:
		return "placed-" + strconv.Itoa(s.Round)
	default:
		return ""
	}
}

// seedPlan fixes what a seeding restores, and notes what has become of it.
type seedPlan struct {
	Format int  `json:"format"`
	Mode   Mode `json:"mode"`
	// Source and Target are names of archives. A copy has no target.
	Source string `json:"source"`
	Target string `json:"target,omitzero"`
	// Time is when the joints were fixed.
	Time   time.Time   `json:"time,omitzero"`
	Topics []seedTopic `json:"topics"`
	Notes  []string    `json:"notes,omitempty"`
	// Refused says why the target would not create the topics that are left out.
	Refused []string `json:"refused,omitempty"`
	// Groups and ACLs say that those have been restored.
	Groups bool `json:"groups,omitzero"`
	ACLs   bool `json:"acls,omitzero"`
}

// seedTopic is one target topic.
type seedTopic struct {
	Name string `json:"name"`
	Plan plan   `json:"plan"`
	// Replicas has each partition's brokers.
	Replicas [][]int32         `json:"replicas"`
	Configs  map[string]string `json:"configs"`
	Notes    []string          `json:"notes,omitempty"`

	TargetID string `json:"target_id,omitzero"`
	// Checked means that every replica was seen at its offsets. Failure says why one never will be.
	Checked bool   `json:"checked,omitzero"`
	Failure string `json:"failure,omitzero"`
}

func (p *seedPlan) check() error {
	errs := []error{layout.CheckCluster(p.Source)}
	if p.Mode != Copy && p.Mode != Adopt && p.Mode != Clone {
		return fmt.Errorf("unknown mode %q", p.Mode)
	}
	for _, t := range p.Topics {
		// The names become those of directories.
		errs = append(errs, layout.CheckTopic(t.Name, t.Plan.TopicID))
		if len(t.Replicas) != len(t.Plan.Partitions) {
			errs = append(errs, fmt.Errorf("topic %s has replicas for %d of %d partitions",
				t.Name, len(t.Replicas), len(t.Plan.Partitions)))
		}
	}
	return errors.Join(errs...)
}

func (p *seedPlan) refusals() (errs []error) {
	for _, reason := range p.Refused {
		errs = append(errs, errors.New(reason))
	}
	return errs
}

func (p *seedPlan) names() (names []string) {
	for _, t := range p.Topics {
		names = append(names, t.Name)
	}
	return names
}

// nodes returns, in order, the brokers that have a replica.
func (p *seedPlan) nodes() (nodes []int32) {
	for _, t := range p.Topics {
		nodes = append(nodes, slices.Concat(t.Replicas...)...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

var (
	errRemoveRecord = errors.New("delete it, delete the topics that were being restored, and begin anew")
	seedStateCodec  = versioned.Codec[seedState]{Format: seedFormat, Check: (*seedState).check, Remedy: errRemoveRecord}
	seedPlanCodec   = versioned.Codec[seedPlan]{Format: seedFormat, Check: (*seedPlan).check, Remedy: errRemoveRecord}
)

// seedRecords is where the hosts of one target cluster meet.
type seedRecords struct {
	store     store.Store
	clusterID string
}

func (r seedRecords) key(name string) string { return layout.SeedingPrefix(r.clusterID) + name }

func (r seedRecords) stateKey() string { return r.key("state.json") }

func (r seedRecords) planKey(id string) string { return r.key(id + "/plan.json") }

func (r seedRecords) marksPrefix(id string) string { return r.key(id + "/hosts/") }

func (r seedRecords) markKey(id string, node int32, mark string) string {
	return r.marksPrefix(id) + markName(node, mark)
}

// loadState returns the zero state where there is none.
func (r seedRecords) loadState(ctx context.Context) (seedState, store.Version, error) {
	state, version, err := seedStateCodec.Load(ctx, r.store, r.stateKey())
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return state, version, err
}

// begin puts a new seeding in the place of one that has ended, and removes the records of those before that.
func (r seedRecords) begin(
	ctx context.Context, request string, node int32, ended seedState, version store.Version,
) (seedState, error) {
	state := seedState{Format: seedFormat, ID: rand.Text(), Request: request, Coordinator: node, Phase: planning}
	if ended.Phase == finished {
		state.Previous = ended.ID // a host may have yet to read its result
	}
	if _, err := seedStateCodec.Save(ctx, r.store, r.stateKey(), &state, version); err != nil {
		return seedState{}, err
	}
	return state, r.remove(ctx, r.key(""), func(name string) bool {
		id, _, inFolder := strings.Cut(name, "/")
		return inFolder && id != state.ID && id != state.Previous
	})
}

// updateState changes the state, unless it is no longer that of the seeding with this id.
func (r seedRecords) updateState(ctx context.Context, id string, change func(*seedState)) error {
	_, err := seedStateCodec.Update(ctx, r.store, r.stateKey(), func(s *seedState) error {
		if s.ID == id {
			change(s)
		}
		return nil
	})
	return err
}

func (r seedRecords) loadPlan(ctx context.Context, id string) (seedPlan, error) {
	plan, _, err := seedPlanCodec.Load(ctx, r.store, r.planKey(id))
	return plan, err
}

// updatePlan gives change the zero plan where there is none. change may run several times.
func (r seedRecords) updatePlan(ctx context.Context, id string, change func(*seedPlan) error) (seedPlan, error) {
	return seedPlanCodec.Update(ctx, r.store, r.planKey(id), change)
}

// hostMarks are the names of empty objects, in order. So one listing shows how far all hosts are.
type hostMarks []string

func markName(node int32, mark string) string { return fmt.Sprint(node, ".", mark) }

func (m hostMarks) has(node int32, mark string) bool {
	_, found := slices.BinarySearch(m, markName(node, mark))
	return found
}

func (r seedRecords) marks(ctx context.Context, id string) (hostMarks, error) {
	return r.list(ctx, r.marksPrefix(id))
}

func (r seedRecords) mark(ctx context.Context, id string, node int32, mark string) error {
	key := r.markKey(id, node, mark)
	if err := r.store.Put(ctx, key, strings.NewReader(""), 0); err != nil {
		return fmt.Errorf("write %s: %w", key, err)
	}
	return nil
}

// unmark removes all of a host's marks.
func (r seedRecords) unmark(ctx context.Context, id string, node int32) error {
	return r.remove(ctx, r.marksPrefix(id), func(name string) bool { return strings.HasPrefix(name, markName(node, "")) })
}

func (r seedRecords) list(ctx context.Context, prefix string) (names []string, _ error) {
	for object, err := range r.store.List(ctx, prefix) {
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", prefix, err)
		}
		names = append(names, strings.TrimPrefix(object.Key, prefix))
	}
	return names, nil
}

func (r seedRecords) remove(ctx context.Context, prefix string, unwanted func(name string) bool) error {
	names, err := r.list(ctx, prefix)
	var keys []string
	for _, name := range names {
		if unwanted(name) {
			keys = append(keys, prefix+name)
		}
	}
	if err != nil || len(keys) == 0 {
		return err
	}
	if err := r.store.Delete(ctx, keys...); err != nil {
		return fmt.Errorf("delete under %s: %w", prefix, err)
	}
	return nil
}
