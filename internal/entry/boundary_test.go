package entry_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// rawAllowed are the directories, with all below them, that may move an object's bytes as they are stored.
var rawAllowed = []string{
	"internal/entry", "store",
	"internal/dev",            // tests and measures the product
	"internal/pinterest",      // reads another program's objects, which are no entries
	"internal/inspect/doctor", // probes the store with an object of its own
}

// rawAccess returns the functions that read a part of an object, or that name
// a .log and move a whole object. A wrapper of the same name only passes a call on.
func rawAccess(file *ast.File) (functions []string) {
	for _, declaration := range file.Decls {
		function, ok := declaration.(*ast.FuncDecl)
		if !ok {
			continue
		}
		uses := map[string]bool{}
		for node := range ast.Preorder(function) {
			if selector, ok := node.(*ast.SelectorExpr); ok && selector.Sel.Name != function.Name.Name {
				uses[selector.Sel.Name] = true
			}
		}
		if uses["GetRange"] || uses["OpenObject"] || (uses["LogSuffix"] || uses["LogName"]) && (uses["Get"] || uses["Put"] || uses["PutObject"]) {
			functions = append(functions, function.Name.Name)
		}
	}
	return functions
}

// Once an entry can be compressed or encrypted, any other reader would get the wrong bytes.
func TestOnlyThisPackageReadsOrWritesALog(t *testing.T) {
	t.Parallel()
	module := os.DirFS("../..")
	var found []string
	require.NoError(t, fs.WalkDir(module, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case d.IsDir() && (slices.Contains(rawAllowed, name) || d.Name()[0] == '.' || strings.HasSuffix(name, "test")):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(module, name)
		require.NoError(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		require.NoError(t, err)
		for _, function := range rawAccess(file) {
			found = append(found, path.Dir(name)+": "+function)
		}
		return nil
	}))
	// One reads the start of a catalog record. The other is behind the public Partition.OpenObject, which the product does not call.
	require.Equal(t, []string{"internal/erasure: loadHead", "manifest: ReadAt"}, found, "use internal/entry")
}
