package compat

import (
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const modulePrefix = "github.com/sediment-kafka/sediment/"

// describeAPI writes what callers can use of some packages as the source of one
// Go package, in which store/s3.Config is Store_s3_Config.
//
// Source, unlike export data, can be read by every later Go and by a reviewer.
// It is one package because apidiff looks no further than a package's edge. This
// way it also compares the internal types that public ones lead to, which are
// unexported here, and accepts a type that has moved and left an alias.
func describeAPI(packages []*types.Package) string {
	d := describer{packages: map[string]*types.Package{}, imports: facts{}, seen: map[types.Object]bool{}}
	for _, p := range packages {
		for _, name := range p.Scope().Names() {
			if token.IsExported(name) {
				d.refer(p.Scope().Lookup(name))
			}
		}
	}
	declarations := map[string]string{}
	for len(d.queue) > 0 {
		object := d.queue[0]
		d.queue = d.queue[1:]
		declarations[flatName(object)] = d.declare(object)
	}
	var source strings.Builder
	fmt.Fprintf(&source, "package api\n\n%s\n", d.imports)
	for _, name := range slices.Sorted(maps.Keys(declarations)) {
		source.WriteString(declarations[name])
	}
	return source.String()
}

type describer struct {
	packages map[string]*types.Package
	imports  facts
	seen     map[types.Object]bool
	queue    []types.Object
}

var (
	notInIdentifier = regexp.MustCompile(`\W`)
	// qualifiedName matches a name that typeString has marked with its package's path.
	qualifiedName = regexp.MustCompile(`«([^»]+)»\.(\w+)`)
	// inventedName matches what the compiler calls a result that has no name.
	inventedName = regexp.MustCompile(`#rv\d+ `)
)

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

func flatName(object types.Object) string {
	path := strings.TrimPrefix(object.Pkg().Path(), modulePrefix)
	name := notInIdentifier.ReplaceAllString(path, "_") + "_" + object.Name()
	if object.Exported() && !isInternal(path) {
		return strings.ToUpper(name[:1]) + name[1:]
	}
	return name
}

// refer returns an object's name, and sees to it that it is declared or imported.
func (d *describer) refer(object types.Object) string {
	if path := object.Pkg().Path(); !strings.HasPrefix(path, modulePrefix) {
		name := notInIdentifier.ReplaceAllString(path, "_")
		d.imports.add("import", name, `"`+path+`"`)
		return name + "." + object.Name()
	}
	if !d.seen[object] {
		d.seen[object] = true
		d.queue = append(d.queue, object)
	}
	return flatName(object)
}

func (d *describer) typeString(t types.Type) string {
	marked := types.TypeString(t, func(p *types.Package) string {
		d.packages[p.Path()] = p
		return "«" + p.Path() + "»"
	})
	marked = inventedName.ReplaceAllString(marked, "")
	return qualifiedName.ReplaceAllStringFunc(marked, func(name string) string {
		parts := qualifiedName.FindStringSubmatch(name)
		return d.refer(d.packages[parts[1]].Scope().Lookup(parts[2]))
	})
}

func (d *describer) signature(f types.Object) string {
	return f.Name() + strings.TrimPrefix(d.typeString(f.Type()), "func")
}

func (d *describer) declare(object types.Object) string {
	name := flatName(object)
	switch object := object.(type) {
	case *types.Const:
		return d.declareConstant(name, object)
	case *types.Var:
		return fmt.Sprintf("var %s %s\n", name, d.typeString(object.Type()))
	case *types.Func:
		return fmt.Sprintf("func %s%s\n", name, strings.TrimPrefix(d.typeString(object.Type()), "func"))
	}
	if alias, ok := object.Type().(*types.Alias); ok {
		parameters, _ := d.typeParameters(alias.TypeParams())
		return fmt.Sprintf("type %s%s = %s\n", name, parameters, d.typeString(alias.Rhs()))
	}
	return d.declareType(name, object.Type().(*types.Named))
}

func (d *describer) declareConstant(name string, c *types.Const) string {
	value := c.Val().ExactString()
	if c.Val().Kind() == constant.Float {
		value = "1.0 * " + value // it may be a fraction of two integers
	}
	if basic, ok := c.Type().(*types.Basic); ok && basic.Info()&types.IsUntyped != 0 {
		return fmt.Sprintf("const %s = %s\n", name, value)
	}
	return fmt.Sprintf("const %s %s = %s\n", name, d.typeString(c.Type()), value)
}

// typeParameters returns a list as it is declared, and as it is used.
func (d *describer) typeParameters(list *types.TypeParamList) (declared, used string) {
	if list.Len() == 0 {
		return "", ""
	}
	var constrained, names []string
	for p := range list.TypeParams() {
		names = append(names, p.Obj().Name())
		constrained = append(constrained, p.Obj().Name()+" "+d.typeString(p.Constraint()))
	}
	return "[" + strings.Join(constrained, ", ") + "]", "[" + strings.Join(names, ", ") + "]"
}

func (d *describer) declareType(name string, t *types.Named) string {
	parameters, arguments := d.typeParameters(t.TypeParams())
	head := "type " + name + parameters
	switch underlying := t.Underlying().(type) {
	case *types.Interface:
		if !underlying.IsMethodSet() {
			return head + " " + d.typeString(underlying) + "\n"
		}
		var methods []string
		for method := range underlying.Methods() {
			methods = append(methods, d.signature(method))
		}
		return block(head+" interface", methods)
	case *types.Struct:
		fields, promoted := d.fields(t, underlying)
		if len(promoted) == 0 {
			return block(head+" struct", fields) + d.methods(name+arguments, t)
		}
		holder := "promotedTo" + name
		return block(head+" struct", append(fields, holder+arguments)) +
			block("type "+holder+parameters+" struct", promoted) + d.methods(name+arguments, t)
	default:
		return head + " " + d.typeString(underlying) + "\n" + d.methods(name+arguments, t)
	}
}

func block(head string, lines []string) string {
	return strings.Join(append([]string{head + " {"}, lines...), "\n\t") + "\n}\n"
}

// fields returns a struct's own exported fields, and those that it has by
// embedding. They are kept apart because a literal can set only the former.
func (d *describer) fields(t *types.Named, s *types.Struct) (own, promoted []string) {
	for _, field := range fieldsAtAnyDepth(s, map[*types.Struct]bool{}) {
		selected, index, _ := types.LookupFieldOrMethod(t, true, nil, field.Name())
		switch {
		case !field.Exported() || selected != field:
		case len(index) == 1:
			own = append(own, field.Name()+" "+d.typeString(field.Type()))
		default:
			promoted = append(promoted, field.Name()+" "+d.typeString(field.Type()))
		}
	}
	if !types.Comparable(t) {
		own = append(own, "incomparable func()")
	}
	return own, promoted
}

func fieldsAtAnyDepth(s *types.Struct, visited map[*types.Struct]bool) []*types.Var {
	visited[s] = true
	fields := slices.Collect(s.Fields())
	for field := range s.Fields() {
		inner := field.Type().Underlying()
		if pointer, ok := inner.(*types.Pointer); ok {
			inner = pointer.Elem().Underlying()
		}
		if embedded, ok := inner.(*types.Struct); ok && field.Embedded() && !visited[embedded] {
			fields = append(fields, fieldsAtAnyDepth(embedded, visited)...)
		}
	}
	return fields
}

// methods declares the exported methods of a type, the promoted ones included.
func (d *describer) methods(receiver string, t *types.Named) string {
	var source strings.Builder
	byValue := types.NewMethodSet(t)
	for selection := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		method, star := selection.Obj(), "*"
		if byValue.Lookup(method.Pkg(), method.Name()) != nil {
			star = ""
		}
		if method.Exported() {
			fmt.Fprintf(&source, "func (%s%s) %s\n", star, receiver, d.signature(method))
		}
	}
	return source.String()
}
