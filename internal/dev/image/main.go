// Command image builds Sediment's container image with no container engine and no base image.
// One commit and one release of Go give the same digest on any machine.
//
// description.go is the only description of the image. deploy/Dockerfile is printed
// from it, and gets its files by running this command.
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

func main() {
	arches := flag.String("arch", "amd64 arm64", "the architectures, separated by spaces or commas")
	layoutDir := flag.String("layout", "", "write an OCI image layout to this directory, in place of the one there")
	root := flag.String("root", "", "write one architecture's files to this new directory")
	dockerfile := flag.Bool("dockerfile", false, "print the Dockerfile")
	flag.Parse()

	var err error
	switch {
	case flag.NArg() > 0:
		err = fmt.Errorf("%q is no flag", flag.Arg(0))
	case *dockerfile:
		err = printDockerfile(os.Stdout)
	case (*layoutDir == "") == (*root == ""):
		err = errors.New("give one of -layout, -root and -dockerfile")
	case *root != "":
		err = buildRoot(*root, *arches)
	default:
		err = buildLayout(*layoutDir, *arches)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func buildLayout(dir, archList string) error {
	arches, err := parseArches(archList)
	if err := errors.Join(err, checkReplaceable(dir)); err != nil { // before minutes of compiling
		return err
	}
	base, programs, err := buildFiles(arches)
	if err != nil {
		return err
	}
	digest, err := writeLayout(dir, base, programs)
	if err != nil {
		return err
	}
	fmt.Printf("oci:%s:%s is %s for %s, with digest %s\n",
		dir, layoutTag, programs[0].version, strings.Join(arches, " and "), digest)
	return nil
}

func buildRoot(root, archList string) error {
	arches, err := parseArches(archList)
	if err != nil {
		return err
	}
	if len(arches) > 1 {
		return errors.New("-root takes one architecture; name it with -arch")
	}
	files, programs, err := buildFiles(arches)
	if err != nil {
		return err
	}
	maps.Copy(files, programFiles(programs[0]))
	return writeRoot(root, files)
}

func buildFiles(arches []string) (base tree, programs []program, _ error) {
	goRoot, err := runGo(nil, "env", "GOROOT")
	if err != nil {
		return nil, nil, err
	}
	base, err = baseFiles(goRoot)
	if err != nil {
		return nil, nil, err
	}
	for _, arch := range arches {
		p, err := buildProgram(arch)
		if err != nil {
			return nil, nil, err
		}
		programs = append(programs, p)
	}
	return base, programs, nil
}

// parseArches sorts them, so that their order does not change the digest.
func parseArches(list string) ([]string, error) {
	arches := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if len(arches) == 0 {
		return nil, errors.New("name an architecture: amd64, arm64 or both")
	}
	for _, arch := range arches {
		if arch != "amd64" && arch != "arm64" {
			return nil, fmt.Errorf("the architecture %q is neither amd64 nor arm64", arch)
		}
	}
	slices.Sort(arches)
	return slices.Compact(arches), nil
}
