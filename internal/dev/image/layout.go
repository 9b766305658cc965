package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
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
	"github.com/google/go-containerregistry/pkg/v1/partial"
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
	if err := os.RemoveAll(filepath.Join(dir, "blobs")); err != nil {
		return digest, err
	}
	out, err := layout.Write(dir, empty.Index)
	if err != nil {
		return digest, err
	}
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, p := range programs {
		written, err := writeImage(out, base, p)
		if err != nil {
			return digest, fmt.Errorf("write the image for %s: %w", p.arch, err)
		}
		index.Manifests = append(index.Manifests, written)
	}
	return writeIndex(out, index)
}

func writeIndex(out layout.Path, index v1.IndexManifest) (digest v1.Hash, _ error) {
	text, err := json.Marshal(index)
	if err != nil {
		return digest, err
	}
	digest, size, err := v1.SHA256(bytes.NewReader(text))
	if err != nil {
		return digest, err
	}
	if err := out.WriteBlob(digest, io.NopCloser(bytes.NewReader(text))); err != nil {
		return digest, err
	}
	return digest, out.AppendDescriptor(v1.Descriptor{
		MediaType: index.MediaType, Digest: digest, Size: size,
		Annotations: map[string]string{"org.opencontainers.image.ref.name": layoutTag},
	})
}

func writeImage(out layout.Path, base tree, p program) (v1.Descriptor, error) {
	image, err := newImage(base, p)
	if err != nil {
		return v1.Descriptor{}, err
	}
	described, err := partial.Descriptor(image)
	if err != nil {
		return v1.Descriptor{}, err
	}
	// Older tools drop the artifact type when they push, which would change the index's digest.
	described.ArtifactType, described.Platform = "", &v1.Platform{OS: "linux", Architecture: p.arch}
	return *described, out.WriteImage(image)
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
