// Package compat has only tests. They hold today's code to what each release
// offered to programs, and to what it stored. testdata has a directory for each
// release, which "make record-release" writes. See docs/upgrading.md and docs/testing.md.
package compat
