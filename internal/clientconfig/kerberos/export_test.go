package kerberos

import (
	"time"

	"golang.org/x/sync/singleflight"
)

// The tests that need a KDC are outside the package, since testenv imports it by way of the HDFS store.

const RefreshAfter = refreshAfter

func (m *Mechanism) SetClock(now func() time.Time) { m.now = now }

func (m *Mechanism) Fetches() *singleflight.Group { return &m.fetches }

func (m *Mechanism) HasFailed(host string) bool { return m.state(host).failed }
