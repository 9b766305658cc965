package remote

import "strings"

// Class is a storage class, for the objects whose keys end in Suffix, or in that and the suffixes of an encoding.
type Class struct{ Name, Suffix string }

// Of returns the class of key, or "" for the bucket's default.
func (c Class) Of(key string) string {
	decoded := strings.TrimSuffix(strings.TrimSuffix(key, ".age"), ".zst")
	if strings.HasSuffix(key, c.Suffix) || strings.HasSuffix(decoded, c.Suffix) {
		return c.Name
	}
	return ""
}

// Optional returns nil for "", which is how the SDKs leave a header out.
func Optional[T ~string](value T) *T {
	if value == "" {
		return nil
	}
	return &value
}
