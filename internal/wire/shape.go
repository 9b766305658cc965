package wire

import (
	"bytes"
	"reflect"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kmsg allocates a struct for each element that a message claims, so a message
// must be measured before it is decoded. That takes its layout, which kmsg has
// only as code. A shape learns it from what kmsg encodes, and so needs no upkeep
// when a request or a version is added.

// message is a request or a response.
type message interface {
	SetVersion(int16)
	IsFlexible() bool
	AppendTo([]byte) []byte
}

type shapeKind int

const (
	fixedShape shapeKind = iota
	stringShape
	bytesShape
	arrayShape
	structShape
	nullableShape
)

// shape is how one version of a message, or a part of one, is laid out.
type shape struct {
	kind     shapeKind
	flexible bool
	// size is the bytes of a fixed field, or the memory of one of an array's elements.
	size int
	// parts has a struct's fields but for tagged ones, or what an array or a nullable holds.
	parts []shape
}

// shapeOf changes m, which must be new and have its version.
func shapeOf(m message) shape { return prober{m}.shapeOf(reflect.ValueOf(m).Elem()) }

// prober changes one part of a message at a time, to see what that does to the encoding.
type prober struct{ root message }

func (p prober) shapeOf(v reflect.Value) shape {
	s := shape{flexible: p.root.IsFlexible()}
	switch t := v.Type(); {
	case t.Kind() == reflect.String, t == reflect.TypeFor[*string]():
		s.kind = stringShape
	case t == reflect.TypeFor[[]byte]():
		s.kind = bytesShape
	case t.Kind() == reflect.Slice:
		change(v)
		s.kind, s.size, s.parts = arrayShape, int(t.Elem().Size()), []shape{p.shapeOf(v.Index(0))}
	case t.Kind() == reflect.Pointer:
		change(v)
		s.kind, s.parts = nullableShape, []shape{p.shapeOf(v.Elem())}
	case t.Kind() == reflect.Struct:
		s.kind, s.parts = structShape, p.fieldsOf(v)
	default:
		s.size = int(t.Size())
	}
	return s
}

func (p prober) fieldsOf(v reflect.Value) (fields []shape) {
	const absent = -1
	if d, ok := v.Addr().Interface().(interface{ Default() }); ok {
		d.Default() // a tagged field is left out while it has its default
	}
	for declared, field := range v.Fields() {
		isVersion := declared.Name == "Version" && v.Addr().Interface() == p.root
		if isVersion || !declared.IsExported() || declared.Type == reflect.TypeFor[kmsg.Tags]() {
			continue
		}
		// The first thing that a tagged field changes is the count of tags.
		tagsAt := absent
		if tags := v.FieldByName("UnknownTags"); tags.IsValid() {
			tagsAt = p.firstChange(tags)
		}
		if at := p.firstChange(field); at != absent && at != tagsAt {
			fields = append(fields, p.shapeOf(field))
		}
	}
	return fields
}

// firstChange returns the first byte of the encoding that depends on v, or -1.
func (p prober) firstChange(v reflect.Value) int {
	saved := reflect.New(v.Type()).Elem()
	saved.Set(v)
	defer v.Set(saved)
	before := p.root.AppendTo(nil)
	change(v)
	after := p.root.AppendTo(nil)
	if bytes.Equal(before, after) {
		return -1
	}
	i := 0
	for i < min(len(before), len(after)) && before[i] == after[i] {
		i++
	}
	return i
}

// change gives v another value than its default. An array gets one element.
func change(v reflect.Value) {
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[kmsg.Tags]():
		v.Addr().Interface().(*kmsg.Tags).Set(1<<20, nil)
	case v.CanInt():
		v.SetInt(v.Int() + 1)
	case v.CanUint():
		v.SetUint(v.Uint() + 1)
	case v.CanFloat():
		v.SetFloat(v.Float() + 1)
	case kind == reflect.Bool:
		v.SetBool(!v.Bool())
	case kind == reflect.String:
		v.SetString(v.String() + "x")
	case kind == reflect.Array:
		change(v.Index(0))
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		if v.Elem().Kind() == reflect.String { // some versions write null as empty
			change(v.Elem())
		}
	case kind == reflect.Struct:
		for declared, field := range v.Fields() {
			if declared.IsExported() {
				change(field)
			}
		}
	}
}

// expansion is what decoding a message makes of it.
type expansion struct {
	// items counts the elements of its arrays, and its tags.
	items int64
	// bytes is the memory that those take, apart from their strings.
	bytes int64
}

const (
	// tagBytes is about the size of the map in which kmsg keeps a tag that it does not know.
	tagBytes = 400
	// bytesPerTaggedItem stands for the content of a tag, which is not looked into, and can have items of its own.
	bytesPerTaggedItem = 4
)

// measure passes what s describes, and adds it to e. It allocates nothing. A failure is r's.
func (s *shape) measure(r *kbin.Reader, e *expansion) {
	switch {
	case s.kind == fixedShape:
		r.Span(s.size)
	case s.kind == structShape:
		for i := range s.parts {
			s.parts[i].measure(r, e)
		}
		if s.flexible {
			measureTags(r, e)
		}
	case s.kind == nullableShape:
		if r.Int8() != -1 {
			s.parts[0].measure(r, e)
		}
	case s.kind == arrayShape:
		s.measureArray(r, e)
	case s.flexible:
		r.CompactNullableBytes()
	case s.kind == bytesShape:
		r.NullableBytes()
	default:
		r.Span(max(int(r.Int16()), 0))
	}
}

func (s *shape) measureArray(r *kbin.Reader, e *expansion) {
	var length int32
	if s.flexible {
		length = r.CompactArrayLen()
	} else {
		length = r.ArrayLen()
	}
	for ; length > 0 && r.Ok(); length-- {
		e.items, e.bytes = e.items+1, e.bytes+int64(s.size)
		s.parts[0].measure(r, e)
	}
}

func measureTags(r *kbin.Reader, e *expansion) {
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		r.Uvarint()
		items := 1 + int64(len(r.Span(int(r.Uvarint()))))/bytesPerTaggedItem
		e.items, e.bytes = e.items+items, e.bytes+items*tagBytes
	}
}

// EncodedSize returns about how many bytes a response takes on the wire, without encoding it.
func EncodedSize(resp kmsg.Response) int64 { return encodedSize(reflect.ValueOf(resp)) }

func encodedSize(v reflect.Value) (size int64) {
	const lengthBytes = 2
	switch v.Kind() {
	case reflect.Invalid, reflect.Map: // null, or tags
		return 1
	case reflect.Pointer:
		return encodedSize(v.Elem())
	case reflect.String:
		return lengthBytes + int64(v.Len())
	case reflect.Struct:
		for i := range v.NumField() {
			size += encodedSize(v.Field(i))
		}
		return size
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return lengthBytes + int64(v.Len())
		}
		for i := range v.Len() {
			size += encodedSize(v.Index(i))
		}
		return lengthBytes + size
	}
	return int64(v.Type().Size())
}
