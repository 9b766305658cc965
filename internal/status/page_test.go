package status

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func serve(t *testing.T, r Report) string {
	server := httptest.NewServer(Handler(func() Report { return r }))
	t.Cleanup(server.Close)
	return server.URL + "/status"
}

func TestPageInChromium(t *testing.T) {
	b := newBrowser(t)
	for name, test := range map[string]func(*testing.T, *browser){
		"bars are to scale": testBars, "4,000 partitions": testManyPartitions, "names stay text": testNamesStayText,
		"tiers": testTiers,
	} {
		t.Run(name, func(t *testing.T) { b.t = t; test(t, b) })
	}
	require.Empty(t, b.events["Log.entryAdded"], "nothing failed to load, or broke the page's policy")
	require.NotEmpty(t, b.events["Network.requestWillBeSent"])
	for _, request := range b.events["Network.requestWillBeSent"] {
		require.Regexp(t, `"type":"Document"|"url":"data:`, request, "the page loads nothing else")
	}
}

// drawn returns where a stretch of a row is on the screen, in shares of its bar.
func drawn(b *browser, row, kind string) []float64 {
	return evaluate[[]float64](b, `(() => {
		const rect = document.querySelector('tbody:nth-of-type(`+row+`) rect.`+kind+`')
		const r = rect.getBoundingClientRect(), bar = rect.ownerSVGElement.getBoundingClientRect()
		return [(r.left - bar.left) / bar.width, (r.right - bar.left) / bar.width, r.width]
	})()`)
}

func testBars(t *testing.T, b *browser) {
	const large = 1 << 60
	b.open(serve(t, Report{Partitions: []Partition{
		{Topic: "empty"},
		{Topic: "huge", ArchiveEnd: large, HighWatermark: large, Gaps: [][2]int64{{large - 1, large}}, GapOffsets: 1},
		{Topic: "a", ArchiveStart: 1000, ArchiveEnd: 1800, LogStart: 1600, HighWatermark: 2000, Gaps: [][2]int64{{1200, 1300}}, GapOffsets: 100},
	}}), 1200)
	require.Equal(t, []string{"a-0", "huge-0", "empty-0"}, b.texts("tbody th"))
	for kind, want := range map[string][]float64{"archived": {0, 0.8}, "gap": {0.2, 0.3}, "waiting": {0.8, 1}, "broker": {0.6, 1}} {
		require.InDeltaSlice(t, want, drawn(b, "1", kind)[:2], 0.005, kind)
	}
	sliver := drawn(b, "2", "gap")
	require.InDelta(t, 1, sliver[1], 0.001)
	require.GreaterOrEqual(t, sliver[2], 1.0, "one lost offset takes a pixel")
	require.Equal(t, 4, evaluate[int](b, "new Set([...document.querySelectorAll('tbody rect')].map(e => getComputedStyle(e).fill)).size"))
}

func testTiers(t *testing.T, b *browser) {
	const end = 5_000_000_000
	r := Report{Partitions: []Partition{
		{
			Topic: "offloaded", ArchiveEnd: end - 9, LogStart: end - 10, HighWatermark: end,
			ArchiveTier: tier(3<<40, 0, 86400), BrokerTier: tier(2048, 86399, 86461),
			OffloadBlocked: "acl", OffloadReason: "no Delete", OffloadBlockedBytes: 1024,
		},
		{Topic: "unread", ArchiveStart: -1, BrokerTier: &Tier{}},
	}}
	b.open(serve(t, r), 1280)
	require.Equal(t, []string{
		"archive", "-", "not read yet",
		"broker", "[0, 0)", "-", "-", "0 B",
		"archive", "[0, 4999999991)", "2026-01-01 00:00:00", "2026-01-02 00:00:00", "3.0 TiB",
		"broker", "[4999999990, 5000000000)", "2026-01-01 23:59:59", "2026-01-02 00:01:01", "2.0 KiB",
	}, b.texts(".tier"))
	require.Equal(t, []string{"Offloading blocked: 1.0 KiB (acl): no Delete"}, b.texts(".blocked"))
	require.GreaterOrEqual(t, drawn(b, "2", "broker")[2], 2.5, "a short tail on the broker can be seen")
	for _, width := range []int{1280, 400} {
		b.open(serve(t, r), width)
		require.Zero(t, evaluate[int](b, "(e => e.scrollWidth - e.clientWidth)(document.querySelector('.scroll'))"), "all fits in %d", width)
	}
}

func testManyPartitions(t *testing.T, b *browser) {
	r := healthy(4000)
	r.Partitions[3999].Problem = "the store is down"
	b.open(serve(t, r), 400)
	require.Equal(t, []string{"1 failing", "3999 ok"}, b.texts("#counts span"))
	require.Equal(t, "topic39-99", b.texts("tbody th")[0])
	require.Less(t, evaluate[int](b, "document.querySelectorAll('*').length"), 3000)
	require.LessOrEqual(t, evaluate[int](b, "document.documentElement.scrollWidth"), 400, "it fits a telephone")

	b.click("a[rel=next]")
	require.Equal(t, []string{"101–200 of 4000, worst first"}, b.texts("nav span"))
	evaluate[struct{}](b, "document.querySelector('[name=find]').focus()")
	call[struct{}](b, "Input.insertText", params{"text": "topic27-42"})
	b.click("button")
	require.Equal(t, []string{"topic27-42"}, b.texts("tbody th"))
}

func testNamesStayText(t *testing.T, b *browser) {
	const name = `"'></title></svg><b id="made">&amp;</b><script>document.title='ran'</script>`
	b.open(serve(t, Report{
		Cluster: name, Store: name, Version: name, Problems: []string{name},
		Partitions: []Partition{{Topic: name, TopicID: name, Problem: name, OffloadBlocked: name, OffloadReason: name}},
	}), 1200)
	evaluate[struct{}](b, "document.querySelector('[name=find]').focus()")
	call[struct{}](b, "Input.insertText", params{"text": name})
	b.click("button")
	require.Equal(t, name, evaluate[string](b, "document.querySelector('[name=find]').value"))
	require.Equal(t, []string{"Sediment " + name, name, name + "-0", name}, b.texts("h1, #problems li, tbody th, .problem"))
	require.Equal(t, []string{
		"Offloading blocked: 0 B in 1 partition (" + name + "). " + name + "-0: " + name, "Offloading blocked: 0 B (" + name + "): " + name,
	}, b.texts("#blockages li, .blocked"))
	require.Equal(t, name+" · Sediment", evaluate[string](b, "document.title"))
	require.Empty(t, b.texts("#made, script"))
}
