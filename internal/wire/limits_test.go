package wire

import (
	"context"
	"reflect"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fill gives every array two elements, and every other field a value.
func fill(v reflect.Value) {
	switch t := v.Type(); {
	case t == reflect.TypeFor[kmsg.Tags]():
		v.Addr().Interface().(*kmsg.Tags).Set(99, []byte("tag"))
	case t.Kind() == reflect.Struct:
		for declared, field := range v.Fields() {
			if declared.IsExported() {
				fill(field)
			}
		}
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 2, 2))
		fill(v.Index(0))
		fill(v.Index(1))
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		fill(v.Elem())
	case t.Kind() == reflect.String:
		v.SetString("name")
	case v.CanInt():
		v.SetInt(7)
	}
}

// itemsIn counts what kmsg has allocated.
func itemsIn(v reflect.Value) (items int64) {
	switch {
	case v.Kind() == reflect.Map:
		return int64(v.Len())
	case v.Kind() == reflect.Pointer:
		return itemsIn(v.Elem())
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			items += itemsIn(v.Field(i))
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			items += 1 + itemsIn(v.Index(i))
		}
	}
	return items
}

type decodable interface {
	message
	ReadFrom([]byte) error
}

func newMessage(k shapeKey) (m decodable) {
	if m = k.key.Request(); k.response {
		m = k.key.Response()
	}
	m.SetVersion(k.version)
	return m
}

func filled(k shapeKey) decodable {
	m := newMessage(k)
	fill(reflect.ValueOf(m).Elem())
	m.SetVersion(k.version)
	return m
}

func everyMessage(yield func(shapeKey) bool) {
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		if key.Request() == nil {
			continue
		}
		for version := range key.Request().MaxVersion() + 1 {
			if !yield(shapeKey{key, version, false}) || !yield(shapeKey{key, version, true}) {
				return
			}
		}
	}
}

func TestEveryVersionOfEveryMessageIsMeasured(t *testing.T) {
	t.Parallel()
	l := NewLimiter()
	for k := range everyMessage {
		for _, m := range []decodable{newMessage(k), filled(k)} {
			var e expansion
			encoded := m.AppendTo(nil)
			r := &kbin.Reader{Src: encoded}
			l.shape(k).measure(r, &e)
			require.True(t, r.Ok() && len(r.Src) == 0, "%T, version %d", m, k.version)

			decoded := newMessage(k)
			require.NoError(t, decoded.ReadFrom(encoded))
			if want := itemsIn(reflect.ValueOf(decoded)); m.IsFlexible() {
				require.GreaterOrEqual(t, e.items, want, "%T, version %d", m, k.version)
			} else {
				require.Equal(t, want, e.items, "%T, version %d", m, k.version)
			}
			if resp, ok := m.(kmsg.Response); ok {
				require.GreaterOrEqual(t, 2*EncodedSize(resp), int64(len(encoded)), "%T, version %d", m, k.version)
			}
		}
	}
}

func FuzzMeasure(f *testing.F) {
	var keys []shapeKey
	for k := range everyMessage {
		if !k.response && k.version == k.key.Request().MaxVersion() || k.key == kmsg.Fetch && !k.response {
			f.Add(uint(len(keys)), filled(k).AppendTo(nil))
			keys = append(keys, k)
		}
	}
	l := NewLimiter()
	f.Fuzz(func(t *testing.T, which uint, data []byte) {
		k := keys[which%uint(len(keys))]
		var e expansion
		r, m := &kbin.Reader{Src: data}, newMessage(k)
		l.shape(k).measure(r, &e)
		if m.ReadFrom(data) == nil {
			require.True(t, r.Ok(), "%T", m)
			require.LessOrEqual(t, itemsIn(reflect.ValueOf(m)), bytesPerTaggedItem*e.items, "%T", m)
		}
	})
}

func admit(ctx context.Context, l *Limiter, req kmsg.Request) (release func(), _ error) {
	var body []byte
	if req.IsFlexible() {
		body = []byte{0}
	}
	return l.Admit(ctx, Header{Key: kmsg.Key(req.Key()), Version: req.GetVersion()}, kbin.Reader{Src: req.AppendTo(body)})
}

func describing(groups int) kmsg.Request {
	return &kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, groups)}
}

func TestARequestOfTooManyItemsIsRefused(t *testing.T) {
	t.Parallel()
	tagged, nested := &kmsg.ApiVersionsRequest{Version: 3}, &kmsg.FetchRequest{Version: 15}
	for tag := range uint32(MaxItems + 1) {
		tagged.UnknownTags.Set(tag, nil)
		nested.ReplicaState.UnknownTags.Set(1<<14+tag, nil)
	}
	for _, req := range []kmsg.Request{describing(MaxItems + 1), tagged, nested} {
		_, err := admit(t.Context(), NewLimiter(), req)
		require.ErrorIs(t, err, ErrLimit)
		require.ErrorContains(t, err, "and the most is 100000")
	}
	_, err := admit(t.Context(), NewLimiter(), describing(MaxItems))
	require.NoError(t, err)
}

func TestAFalseCountIsRefusedBeforeItIsAllocated(t *testing.T) { // not parallel: it counts the process's allocations
	const claimed = 1 << 20
	body := append(kbin.AppendCompactArrayLen([]byte{0}, claimed), make([]byte, claimed)...)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := NewLimiter().Admit(t.Context(), Header{Key: kmsg.DescribeConfigs, Version: 4}, kbin.Reader{Src: body})
	runtime.ReadMemStats(&after)
	require.ErrorContains(t, err, "a malformed DescribeConfigs request")
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(claimed))
}

func TestRequestsWaitOnlyForThoseOfTheirOwnSize(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := NewLimiter()
		mustAdmit := func(groups int) func() {
			release, err := admit(t.Context(), l, describing(groups))
			require.NoError(t, err)
			return release
		}
		began, release := time.Now(), mustAdmit(MaxItems)
		for range mediumBudget / mediumItems {
			mustAdmit(mediumItems)
		}
		for range 1000 {
			mustAdmit(freeItems)
		}
		require.Zero(t, time.Since(began))

		for _, groups := range []int{mediumItems, mediumItems + 1} {
			_, err := admit(t.Context(), l, describing(groups))
			require.ErrorIs(t, err, ErrLimit)
		}
		require.Equal(t, 2*StallTimeout, time.Since(began))

		time.AfterFunc(time.Second, release)
		mustAdmit(MaxItems)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := admit(ctx, l, describing(MaxItems))
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestAFetchPastTheWaitingBudgetWaitsBriefly(t *testing.T) {
	t.Parallel()
	const items, minute = 4000, 60_000
	for version := range kmsg.Fetch.Request().MaxVersion() + 1 {
		l, h := NewLimiter(), Header{Key: kmsg.Fetch, Version: version}
		admitted := func(topics int, wait int32) (_ int32, release func()) {
			req := kmsg.NewPtrFetchRequest()
			req.Version, req.MaxWaitMillis, req.Topics = version, wait, make([]kmsg.FetchRequestTopic, topics)
			_, body, err := ParseHeader(new(kmsg.RequestFormatter).AppendRequest(nil, req, 1)[4:])
			require.NoError(t, err)
			release, err = l.Admit(t.Context(), h, *body)
			require.NoError(t, err)
			got, err := ParseRequest(h, body)
			require.NoError(t, err)
			require.EqualValues(t, -1, got.(*kmsg.FetchRequest).ReplicaID)
			return got.(*kmsg.FetchRequest).MaxWaitMillis, release
		}
		var wait int32
		var release func()
		for range waitingBudget / items {
			wait, release = admitted(items, minute)
			require.EqualValues(t, minute, wait)
		}
		wait, _ = admitted(items, minute)
		require.EqualValues(t, briefWait.Milliseconds(), wait, "version %d", version)
		wait, _ = admitted(items, 5)
		require.EqualValues(t, 5, wait)
		wait, _ = admitted(freeItems, minute)
		require.EqualValues(t, minute, wait)
		release()
		wait, _ = admitted(items, minute)
		require.EqualValues(t, minute, wait)
	}
}
