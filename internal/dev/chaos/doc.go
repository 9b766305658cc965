// Package chaos breaks a loaded cluster, its agents and their store in an order
// that a seed chooses. It then compares what the producers were told with what
// the public commands read from the archive. "make chaos" runs many seeds.
package chaos
