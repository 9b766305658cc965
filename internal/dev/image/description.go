package main

import (
	"archive/zip"
	"encoding/pem"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// The users' ids, names and homes are those of the distroless images, which people's volumes and commands expect.
const (
	userID   = 65532
	userName = "nonroot"
	homeDir  = "/home/nonroot"

	programPath      = "/usr/local/bin/sediment"
	stateDir         = "/var/lib/sediment"
	certificatesPath = "/etc/ssl/certs/ca-certificates.crt"
	zonesDir         = "/usr/share/zoneinfo"
)

// runConfig says how the image runs. The Dockerfile's template must spell each field that is set here.
func runConfig() v1.Config {
	return v1.Config{
		User:         fmt.Sprintf("%d:%d", userID, userID),
		Env:          []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "STATE_DIRECTORY=" + stateDir},
		WorkingDir:   "/",
		ExposedPorts: map[string]struct{}{"9308/tcp": {}},
		Entrypoint:   []string{path.Base(programPath)},
		Cmd:          []string{"run"},
	}
}

// file is a file or a directory of the image.
type file struct {
	mode fs.FileMode
	// owner is both its user and its group.
	owner int
	data  []byte
}

// tree has files by their absolute paths.
type tree map[string]file

// add also adds the directories above the file, unless they are there.
func (t tree) add(name string, f file) {
	t[name] = f
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		if _, found := t[dir]; !found {
			t[dir] = file{mode: fs.ModeDir | 0o755}
		}
	}
}

// names has each directory before its files.
func (t tree) names() []string { return slices.Sorted(maps.Keys(t)) }

// baseFiles are all but the program. None comes from the machine that builds the image.
func baseFiles(goRoot string) (tree, error) {
	t := tree{}
	t.add("/etc/passwd", file{mode: 0o644, data: fmt.Appendf(nil,
		"root:x:0:0::/root:/sbin/nologin\nnobody:x:65534:65534::/nonexistent:/sbin/nologin\n"+
			"%s:x:%d:%[2]d::%s:/sbin/nologin\n", userName, userID, homeDir)})
	t.add("/etc/group", file{mode: 0o644, data: fmt.Appendf(nil, "root:x:0:\nnobody:x:65534:\n%s:x:%d:\n", userName, userID)})
	t.add(certificatesPath, file{mode: 0o644, data: certificates()})
	t.add("/tmp", file{mode: fs.ModeDir | fs.ModeSticky | 0o777})
	t.add(homeDir, file{mode: fs.ModeDir | 0o700, owner: userID})
	t.add(stateDir, file{mode: fs.ModeDir | 0o755, owner: userID})
	if err := addTimeZones(t, filepath.Join(goRoot, "lib", "time", "zoneinfo.zip")); err != nil {
		return nil, fmt.Errorf("read Go's time zones: %w", err)
	}
	return t, nil
}

func programFiles(p program) tree {
	t := tree{}
	t.add(programPath, file{mode: 0o755, data: p.binary})
	return t
}

// certificates are Mozilla's authorities, as of the module's version in go.mod. It leaves out
// those that Mozilla trusts only up to a date, since a PEM file cannot say so.
func certificates() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

// addTimeZones lets TZ name a zone. Without them, Go would take any name for UTC in silence.
func addTimeZones(t tree, zipPath string) error {
	zones, err := zip.OpenReader(zipPath)
	if err != nil {
		return err
	}
	defer zones.Close()
	for _, zone := range zones.File {
		data, err := fs.ReadFile(zones, zone.Name)
		if err != nil {
			return err
		}
		t.add(path.Join(zonesDir, zone.Name), file{mode: 0o644, data: data})
	}
	return nil
}
