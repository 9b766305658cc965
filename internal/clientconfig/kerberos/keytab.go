package kerberos

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/sediment-kafka/sediment/internal/panics"
)

// aesTypes are the only encryption types whose GSSAPI tokens gokrb5 can write. The others are deprecated.
var aesTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96,
	etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
}

// readKeytab returns a principal's newest AES keys, and their types.
func readKeytab(path, principal string) (*keytab.Keytab, []int32, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("read the keytab: %w", err)
	}
	keys, types, err := parseKeytab(data, principal)
	if err != nil {
		return nil, nil, fmt.Errorf("the keytab %s %w", path, err)
	}
	return keys, types, nil
}

func parseKeytab(data []byte, principal string) (_ *keytab.Keytab, types []int32, _ error) {
	all := keytab.New()
	// The library's error is dropped, because it can quote the keys.
	if panics.Recover(func() error { return all.Unmarshal(data) }) != nil || len(all.Entries) == 0 {
		return nil, nil, errors.New("is empty, damaged or not a keytab; check it with klist -k")
	}
	// A rotation adds keys. gokrb5 would choose among them by their times, which can be equal.
	var newest uint32
	var names []string
	for _, entry := range all.Entries {
		names = append(names, entry.Principal.String())
		if entry.Principal.String() == principal {
			newest = max(newest, entry.KVNO)
		}
	}
	if !slices.Contains(names, principal) {
		names = slices.Compact(slices.Sorted(slices.Values(names)))
		return nil, nil, fmt.Errorf("has no key for %s, only for %s; correct the principal", principal,
			strings.Join(names[:min(len(names), 5)], ", "))
	}
	own := keytab.New()
	for _, kind := range aesTypes {
		for _, entry := range all.Entries {
			if entry.Principal.String() == principal && entry.KVNO == newest && entry.Key.KeyType == kind {
				own.Entries, types = append(own.Entries, entry), append(types, kind)
			}
		}
	}
	if len(types) == 0 {
		return nil, nil, fmt.Errorf("has no AES key for %s, and RC4, DES and Camellia are not supported; "+
			"export it again with aes256-cts", principal)
	}
	return own, types, nil
}
