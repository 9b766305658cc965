package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

const (
	mainPackage = "github.com/sediment-kafka/sediment/cmd/sediment"
	buildTags   = "-tags=disable_grpc_modules"
)

var sharedProgram, sharedStatic shared[string]

// Program returns the path of the sediment binary, which the first call builds.
// It has the race detector if the test has.
func Program(tb testing.TB) string {
	tb.Helper()
	var flags []string
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = []string{"-race"}
	}
	return buildOnce(tb, &sharedProgram, flags)
}

// StaticProgram returns the path of the binary as it is released, which needs no other file.
func StaticProgram(tb testing.TB) string {
	tb.Helper()
	return buildOnce(tb, &sharedStatic, []string{"-trimpath", "-ldflags=-s -w"}, "CGO_ENABLED=0")
}

func buildOnce(tb testing.TB, program *shared[string], flags []string, env ...string) string {
	tb.Helper()
	if testing.Short() {
		tb.Skip("builds the binary, which -short leaves out")
	}
	return program.get(tb, func(dir string) (string, func(), error) {
		args := append([]string{"build", buildTags, "-buildvcs=false", "-o", dir}, flags...)
		build := exec.Command("go", append(args, mainPackage)...)
		build.Env = append(os.Environ(), env...)
		if output, err := build.CombinedOutput(); err != nil {
			return "", nil, fmt.Errorf("build the binary: %w\n%s", err, output)
		}
		return filepath.Join(dir, "sediment"), func() {}, registerSources()
	})
}

// registerSources lists the program's source directories. "go test" caches a result
// until something that the test opened changes, and cannot see what "go build" read.
func registerSources() error {
	dirs, err := exec.Command("go", "list", buildTags, "-deps",
		"-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", mainPackage).Output()
	if err != nil {
		return fmt.Errorf("list the binary's packages: %w", err)
	}
	for dir := range strings.Lines(string(dirs)) {
		if _, err := os.ReadDir(strings.TrimSpace(dir)); err != nil {
			return err
		}
	}
	return nil
}
