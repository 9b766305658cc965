// Package testenv runs real servers for tests, on loopback and with static
// credentials. The programs come from the repository's .tools directory, which
// tools/fetch fills.
//
// The tests of one binary share each server. It starts on first use, and
// [Main] stops it:
//
//	func TestMain(m *testing.M) { testenv.Main(m) }
package testenv
