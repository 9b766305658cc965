package main

import (
	"bytes"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const mainPackage = "github.com/sediment-kafka/sediment/cmd/sediment"

// program is the binary for one architecture, and what Go has noted in it of the checkout.
type program struct {
	arch   string
	binary []byte
	// Outside a git checkout, revision is "" and committed is the start of 1970.
	version, revision string
	committed         time.Time
}

// buildProgram compiles as "make build" does, and so shares its cache. The levels of
// the instruction sets are stated so that the builder's environment cannot raise them.
func buildProgram(arch string) (program, error) {
	dir, err := os.MkdirTemp("", "sediment-image-")
	if err != nil {
		return program{}, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "sediment")
	fmt.Fprintln(os.Stderr, "building for linux/"+arch)
	_, err = runGo([]string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + arch, "GOAMD64=v1", "GOARM64=v8.0"},
		"build", "-buildvcs=auto", "-trimpath", "-tags=disable_grpc_modules", "-ldflags=-s -w", "-o", path, mainPackage)
	if err != nil {
		return program{}, err
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return program{}, err
	}
	return describeProgram(arch, binary)
}

func describeProgram(arch string, binary []byte) (program, error) {
	info, err := buildinfo.Read(bytes.NewReader(binary))
	if err != nil {
		return program{}, fmt.Errorf("read the version of the binary for %s: %w", arch, err)
	}
	p := program{arch: arch, binary: binary, version: info.Main.Version, committed: time.Unix(0, 0).UTC()}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			p.revision = setting.Value
		case "vcs.time":
			p.committed, err = time.Parse(time.RFC3339, setting.Value)
		}
	}
	return p, err
}

// runGo returns what the go command prints.
func runGo(env []string, args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", args[0], err)
	}
	return strings.TrimSpace(string(printed)), nil
}
