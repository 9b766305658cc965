//go:build !linux

package parts

func (*arena) reserve() []byte { return nil }

func discard([]byte) {}

func populate([]byte) {}
