package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/stretchr/testify/require"
)

func samplePrograms(version string) []program {
	return []program{
		{arch: "amd64", binary: []byte("for amd64"), version: version, committed: time.Unix(1e9, 0).UTC()},
		{arch: "arm64", binary: []byte("for arm64"), version: version, committed: time.Unix(1e9, 0).UTC()},
	}
}

func sampleBase() tree {
	base := tree{}
	for _, name := range []string{"/etc/a", "/etc/a-b/c", "/etc/b", "/var/lib/c", "/d"} {
		base.add(name, file{mode: 0o644, data: []byte(name)})
	}
	return base
}

func readFiles(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(data)
		return err
	}))
	return files
}

func TestALaterBuildOverAnotherImageGivesTheSameFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := t.TempDir(), t.TempDir()
		digest, err := writeLayout(first, sampleBase(), samplePrograms("v1"))
		require.NoError(t, err)
		time.Sleep(time.Hour)
		other, err := writeLayout(second, sampleBase(), samplePrograms("v2"))
		require.NoError(t, err)
		require.NotEqual(t, digest, other)
		_, err = writeLayout(second, sampleBase(), samplePrograms("v1"))
		require.NoError(t, err)
		require.Equal(t, readFiles(t, first), readFiles(t, second))
	})
}

func TestEachArchitectureGetsItsOwnProgramOverOneBase(t *testing.T) {
	dir := t.TempDir()
	digest, err := writeLayout(dir, sampleBase(), samplePrograms("v1"))
	require.NoError(t, err)
	outer, err := layout.ImageIndexFromPath(dir)
	require.NoError(t, err)
	index, err := outer.ImageIndex(digest)
	require.NoError(t, err)
	listed, err := index.IndexManifest()
	require.NoError(t, err)
	require.Len(t, listed.Manifests, 2)

	for i, p := range samplePrograms("v1") {
		require.Equal(t, "linux/"+p.arch, listed.Manifests[i].Platform.String())
		image, err := index.Image(listed.Manifests[i].Digest)
		require.NoError(t, err)
		config, err := image.ConfigFile()
		require.NoError(t, err)
		require.Equal(t, p.arch, config.Architecture)
		require.Len(t, config.RootFS.DiffIDs, 2)
		for j, files := range []tree{sampleBase(), programFiles(p)} {
			layer, err := newLayer(files)
			require.NoError(t, err)
			id, err := layer.DiffID()
			require.NoError(t, err)
			require.Equal(t, id, config.RootFS.DiffIDs[j])
		}
	}
}

func TestADirectoryWithOtherFilesIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("mine"), 0o644))
	_, err := writeLayout(dir, sampleBase(), samplePrograms("v1"))
	require.ErrorContains(t, err, "has notes.txt, which is no part of an image")
	require.ErrorIs(t, writeRoot(dir, sampleBase()), fs.ErrExist)
	require.Equal(t, map[string]string{"notes.txt": "mine"}, readFiles(t, dir))
}

func TestArchitectures(t *testing.T) {
	arches, err := parseArches(" arm64, amd64 arm64")
	require.NoError(t, err)
	require.Equal(t, []string{"amd64", "arm64"}, arches)
	_, err = parseArches("x86_64")
	require.ErrorContains(t, err, `"x86_64" is neither amd64 nor arm64`)
	_, err = parseArches(" ")
	require.ErrorContains(t, err, "name an architecture")
}

// A command such as "docker run --user nobody" fails on a name that the image lacks.
func TestTheUsersOfDistrolessImagesAreThere(t *testing.T) {
	goRoot, err := runGo(nil, "env", "GOROOT")
	require.NoError(t, err)
	files, err := baseFiles(goRoot)
	require.NoError(t, err)
	for _, user := range []string{"root:x:0:", "nobody:x:65534:", "nonroot:x:65532:"} {
		require.Contains(t, string(files["/etc/passwd"].data), user)
		require.Contains(t, string(files["/etc/group"].data), user)
	}
}
