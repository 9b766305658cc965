// Package e2e tests the sediment binary as a user runs it: as a child process,
// beside a real broker, against real stores. It has only tests. Each starts
// from a rig, which gives it topics and a store of its own.
package e2e
