package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// layoutTag is the image's name inside the layout. A registry's tag is chosen when it is pushed.
const layoutTag = "latest"

// checkReplaceable refuses a directory that has anything but an earlier image.
func checkReplaceable(dir string) error {
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, f := range files {
		if name := f.Name(); name != "oci-layout" && name != "index.json" && name != "blobs" {
			return fmt.Errorf("%s has %s, which is no part of an image; choose another directory", dir, name)
		}
	}
	return err
}

// writeLayout replaces dir with an OCI image layout, whose one index has an image for each program.
func writeLayout(dir string, base tree, programs []program) (digest v1.Hash, _ error) {
	if err := checkReplaceable(dir); err != nil {
		return digest, err
	}
	var index v1.ImageIndex = empty.Index
	for _, p := range programs {
		image, err := newImage(base, p)
		if err != nil {
			return digest, fmt.Errorf("assemble the image for %s: %w", p.arch, err)
		}
		platform := &v1.Platform{OS: "linux", Architecture: p.arch}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	if err := os.RemoveAll(filepath.Join(dir, "blobs")); err != nil {
		return digest, err
	}
	written, err := layout.Write(dir, empty.Index)
	if err != nil {
		return digest, err
	}
	tag := layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": layoutTag})
	if err := written.AppendIndex(index, tag); err != nil {
		return digest, err
	}
	return index.Digest()
}

// newImage gives the program a layer of its own, so that architectures and releases share the other.
func newImage(base tree, p program) (v1.Image, error) {
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	created := v1.Time{Time: p.committed}
	image, err := mutate.ConfigFile(image, &v1.ConfigFile{
		OS: "linux", Architecture: p.arch, Created: created, Config: runConfig(), RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	for _, files := range []tree{base, programFiles(p)} {
		layer, err := newLayer(files)
		if err != nil {
			return nil, err
		}
		image, err = mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: created}})
		if err != nil {
			return nil, err
		}
	}
	annotations := map[string]string{"org.opencontainers.image.version": p.version}
	if p.revision != "" {
		annotations["org.opencontainers.image.revision"] = p.revision
	}
	return mutate.Annotations(image, annotations).(v1.Image), nil
}

// newLayer compresses the files itself, since the library would do so again at each use.
func newLayer(files tree) (v1.Layer, error) {
	var compressed bytes.Buffer
	zipper := gzip.NewWriter(&compressed)
	if err := errors.Join(writeTar(zipper, files), zipper.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(compressed.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
}

// writeTar gives the same bytes for the same files, at any time.
func writeTar(w io.Writer, files tree) error {
	archive := tar.NewWriter(w)
	for _, name := range files.names() {
		f := files[name]
		header := &tar.Header{
			Name: name[1:], Mode: int64(f.mode.Perm()), Uid: f.owner, Gid: f.owner,
			Size: int64(len(f.data)), ModTime: time.Unix(0, 0),
		}
		if f.mode.IsDir() {
			header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		}
		if f.mode&fs.ModeSticky != 0 {
			header.Mode |= 0o1000
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
