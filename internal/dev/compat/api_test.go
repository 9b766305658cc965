package compat

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
)

func TestReleasedAPIStillCompiles(t *testing.T) {
	public := loadPublicPackages(t)
	today := describeAPI(public.packages)
	eachRelease(t, func(t *testing.T, r release) {
		if breaks := incompatibleChanges(t, public.importer, r.read(t, apiFile), today); len(breaks) > 0 {
			t.Errorf("these changes break programs written against %s/%s:\n%s", r, apiFile, strings.Join(breaks, "\n"))
		}
	})
}

type publicPackages struct {
	packages []*types.Package
	// importer has them and all that they import.
	importer types.Importer
}

func loadPublicPackages(t *testing.T) publicPackages {
	t.Helper()
	if testing.Short() {
		t.Skip("compiles the public packages, which -short leaves out")
	}
	var paths []string
	for _, path := range goList(t, "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, modulePrefix+"...") {
		if !isInternal(path) {
			paths = append(paths, path)
		}
	}
	exports := map[string]string{}
	for _, line := range goList(t, append([]string{"-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...) {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
		if dir, ours := strings.CutPrefix(path, modulePrefix); ours {
			// "go test" reuses a result until something that the test itself opened changes.
			_, err := os.ReadDir("../../../" + dir)
			require.NoError(t, err)
		}
	}
	open := func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, fmt.Errorf("no public package uses %s any more", path)
		}
		return os.Open(exports[path])
	}
	public := publicPackages{importer: importer.ForCompiler(token.NewFileSet(), "gc", open)}
	for _, path := range paths {
		p, err := public.importer.Import(path)
		require.NoError(t, err)
		public.packages = append(public.packages, p)
	}
	return public
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	var stderr strings.Builder
	list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-tags=disable_grpc_modules"}, args...)...)
	list.Stderr = &stderr
	output, err := list.Output()
	require.NoError(t, err, stderr.String())
	return strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' })
}

func incompatibleChanges(t *testing.T, imports types.Importer, released, today string) []string {
	t.Helper()
	var breaks []string
	report := apidiff.Changes(typeCheck(t, imports, "api", released), typeCheck(t, imports, "api", today))
	for _, change := range report.Changes {
		if !change.Compatible {
			breaks = append(breaks, change.Message)
		}
	}
	return breaks
}

func typeCheck(t *testing.T, imports types.Importer, path, source string) *types.Package {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, 0)
	require.NoError(t, err)
	checker := types.Config{Importer: imports, IgnoreFuncBodies: true}
	p, err := checker.Check(path, files, []*ast.File{file}, nil)
	require.NoError(t, err)
	return p
}

// onePackage imports the same package for any path.
type onePackage struct{ p *types.Package }

func (o onePackage) Import(string) (*types.Package, error) { return o.p, nil }

func TestWhichChangesToTheAPIAreBreaks(t *testing.T) {
	describe := func(t *testing.T, public, internal string) string {
		const path = modulePrefix + "internal/in"
		imported := onePackage{typeCheck(t, nil, path, "package in; "+internal)}
		source := fmt.Sprintf("package pub; import %q; %s", path, public)
		return describeAPI([]*types.Package{typeCheck(t, imported, modulePrefix+"pub", source)})
	}
	const (
		rule   = "type Rule struct{ base; On bool };"
		public = rule + `type base struct{ ID int }; func (base) Name() string; func Status() in.Report;
			type Store interface{ Get() }; const Half = 0.5; type List[T any] []T; func (List[T]) First() T;`
		internal = "type Report struct{ Lag int };"
	)
	changed := func(old, with string) string { return strings.Replace(public, old, with, 1) }
	for name, c := range map[string]struct{ public, internal, message string }{
		"additions": {
			changed("On bool", "On, Off bool") + "func New()", "type Report struct{ Lag, N int }", "",
		},
		"an internal type renamed": {changed("in.Report", "in.State"), "type State struct{ Lag int }", ""},
		"a type moved behind an alias": {
			changed(rule, "type Rule = in.Rule;"),
			internal + "type Rule struct{ ID int; On bool }; func (Rule) Name() string", "",
		},
		"a function removed":          {changed("func Status", "func status"), internal, "Pub_Status: removed"},
		"an internal type's field":    {public, "type Report struct{}", "internal_in_Report.Lag: removed"},
		"a promoted field removed":    {changed("ID int", ""), internal, "ID: removed"},
		"a promoted method removed":   {changed("Name()", "name()"), internal, "Pub_Rule.Name: removed"},
		"a method in an interface":    {changed("Get()", "Get(); Put()"), internal, "Pub_Store.Put: added"},
		"a constant changed":          {changed("0.5", "0.25"), internal, "Pub_Half: value changed"},
		"a generic method removed":    {changed("First", "Head"), internal, "First: removed"},
		"a struct that lost equality": {changed("On bool", "On bool; names []string"), internal, "comparable"},
	} {
		t.Run(name, func(t *testing.T) {
			breaks := incompatibleChanges(t, nil, describe(t, public, internal), describe(t, c.public, c.internal))
			if c.message == "" {
				require.Empty(t, breaks)
			} else {
				require.Contains(t, strings.Join(breaks, "\n"), c.message)
			}
		})
	}
}
