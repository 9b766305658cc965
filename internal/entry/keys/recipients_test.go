package keys

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	testKeyID = "1234abcd-12ab-34cd-56ef-1234567890ab"
	testARN   = "arn:aws:kms:eu-west-1:111122223333:key/" + testKeyID
	// lowOrderKey is the point 0, with a correct checksum.
	lowOrderKey = "age1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq5cu47z"
)

func TestRecipientsAreASet(t *testing.T) {
	a, b := newX25519(t).public, newX25519(t).public
	require.Equal(t, recipients(t, a, b, "awskms://alias/x"),
		recipients(t, "AWSKMS:///alias/x", " "+b+"\r\n", strings.ToUpper(a), a, "awskms://alias/x"))
	require.NotEqual(t, recipients(t, a, b), recipients(t, a))
	require.True(t, recipients(t).IsZero())
	require.False(t, recipients(t, a).IsZero())
}

func TestNamesAreShort(t *testing.T) {
	plain, long := newX25519(t).public, newPostQuantum(t).public
	require.Equal(t, []string{plain, "awskms://alias/x"}, recipients(t, plain, "awskms://alias/x?region=eu-west-1").Names())
	require.Equal(t, []string{long[:62] + "..."}, recipients(t, long).Names())
}

func TestTheFormsOfAKMSKey(t *testing.T) {
	const govAlias = "arn:aws-us-gov:kms:us-gov-west-1:111122223333:alias/a/b_c"
	for text, want := range map[string]kmsKey{
		testKeyID:                              {testKeyID, ""},
		"mrk-1234abcd12ab34cd56ef1234567890ab": {"mrk-1234abcd12ab34cd56ef1234567890ab", ""},
		testKeyID + "?region=ap-southeast-2":   {testKeyID, "ap-southeast-2"},
		"alias/Team-1?region=eusc-de-east-1":   {"alias/Team-1", "eusc-de-east-1"},
		testARN:                                {testARN, "eu-west-1"},
		"/" + testARN:                          {testARN, "eu-west-1"},
		testARN + "?region=eu-west-1":          {testARN, "eu-west-1"},
		govAlias:                               {govAlias, "us-gov-west-1"},
	} {
		key, err := parseKMSKey(recipients(t, kmsScheme+text).List()[0])
		require.NoError(t, err, text)
		require.Equal(t, want, key, text)
	}
}

func TestWrongRecipientsAreRefusedWithTheReason(t *testing.T) {
	key := newX25519(t)
	for text, want := range map[string]string{
		"":                                          "a recipient is",
		"/etc/sediment/key.txt":                     "a recipient is",
		"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5":          "a recipient is",
		key.public[:61]:                             "typing error",
		key.public + "q":                            "typing error",
		"age1yubikey1qwt50d05nh5vutpdzmlg5wn":       "not an X25519 or post-quantum",
		lowOrderKey:                                 "not an X25519 or post-quantum",
		"awskms://":                                 "a KMS key is",
		"awskms://alias/":                           "a KMS key is",
		"awskms://alias/a b":                        "a KMS key is",
		"awskms://arn:aws:s3:::bucket":              "a KMS key is",
		"awskms://a?endpoint=http://b":              "AWS_ENDPOINT_URL_KMS",
		"awskms://a?region=eu-west-1&b=c":           "takes only ?region=",
		"awskms://a?region=":                        "like eu-west-1",
		"awskms://a?region=s3-us-west-2":            "like eu-west-1",
		"awskms://" + testARN + "?region=us-east-1": "not the one in its ARN",
	} {
		_, err := ParseRecipients(key.public, text)
		require.ErrorContains(t, err, want, text)
	}
	_, err := parsePublicKey(lowOrderKey)
	require.NoError(t, err, "its checksum must not be what refuses it")
}

func TestASecretGivenAsARecipientIsNotQuoted(t *testing.T) {
	for _, key := range []keyPair{newX25519(t), newPostQuantum(t)} {
		bare := key.secret[len(secretPrefix):]
		for _, text := range []string{
			key.secret, strings.ToLower(key.secret), "age1" + key.secret, "awskms://" + key.secret, bare,
			"awskms://user:" + bare + "@key", "awskms://key?token=" + bare, "awskms://key?region=" + bare,
		} {
			_, err := ParseRecipients(text)
			requireNoSecret(t, err, key.secret)
		}
		_, err := ParseRecipients(key.secret)
		require.ErrorContains(t, err, "age-keygen -y")
	}
}

func TestPostQuantumKeysDoNotMixWithOthers(t *testing.T) {
	_, err := ParseRecipients(newPostQuantum(t).public, newX25519(t).public)
	require.ErrorContains(t, err, "does not mix")
}

func TestAKMSKeyTakesTheKindOfTheOtherRecipients(t *testing.T) {
	newFakeKMS(t)
	e := &Encrypter{}
	for other, weak := range map[string]int{newPostQuantum(t).public: 0, newX25519(t).public: 2} {
		_, header := encrypt(t, e, nil, kmsScheme+testARN, other)
		require.Equal(t, weak, strings.Count(string(header.Bytes), "-> X25519 "))
		_, err := new(Keyring).Unlock(t.Context(), header)
		require.NoError(t, err)
	}
}

func TestTheMostRecipientsFitAHeader(t *testing.T) {
	server := newFakeKMS(t)
	server.blobSize = 512 // some twice that of AWS
	for name, next := range map[string]func(int) string{
		"post-quantum": func(int) string { return newPostQuantum(t).public },
		"KMS beside a post-quantum key": func(i int) string {
			if i == 0 {
				return newPostQuantum(t).public
			}
			return fmt.Sprintf("awskms://arn:aws:kms:eu-west-1:111122223333:alias/%0250d", i)
		},
	} {
		var all []string
		for i := range MaxRecipients {
			all = append(all, next(i))
		}
		_, header := encrypt(t, &Encrypter{}, nil, append(all, all[0])...)
		require.Len(t, header.Recipients, MaxRecipients, name)
		require.LessOrEqual(t, len(header.Bytes), MaxHeaderSize, name)
		_, err := ParseRecipients(append(all, next(MaxRecipients))...)
		require.ErrorContains(t, err, "at most 16", name)
	}
}

func FuzzParseRecipients(f *testing.F) {
	key := newX25519(f)
	f.Add(key.public, "awskms://alias/x?region=eu-west-1")
	f.Add(newPostQuantum(f).public, key.secret)
	f.Add("awskms:///"+testARN, lowOrderKey)
	f.Fuzz(func(t *testing.T, a, b string) {
		to, err := ParseRecipients(a, b)
		if err != nil {
			require.NotContains(t, strings.ToUpper(err.Error()), secretPrefix)
			require.NotRegexp(t, `\p{Cc}`, err.Error())
			return
		}
		require.False(t, to.IsZero())
		require.LessOrEqual(t, len(to.List()), 2)
		require.Equal(t, to, recipients(t, to.List()...))
		requirePrintable(t, strings.Join(to.Names(), " "))
	})
}
