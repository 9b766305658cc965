package keys

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachRecipientOpensAnObject(t *testing.T) {
	team, escrow := newX25519(t), newX25519(t)
	object, _ := encrypt(t, &Encrypter{}, []byte("records"), team.public, escrow.public)
	require.NotContains(t, string(object), "records")
	require.Equal(t, "records", decrypt(t, keyring(t, team.secret), object))

	k, err := NewKeyring(save(t, newPostQuantum(t).secret), save(t, escrow.secret))
	require.NoError(t, err)
	require.Equal(t, "records", decrypt(t, k, object))
}

func TestAMissingKeyNamesTheRecipients(t *testing.T) {
	key, wrong := newX25519(t), newX25519(t)
	_, header := encrypt(t, &Encrypter{}, nil, key.public)
	for k, advice := range map[*Keyring]string{
		nil:                      "--identity-file",
		new(Keyring):             "--identity-file",
		keyring(t, wrong.secret): "no identity file has the key",
	} {
		_, err := k.Unlock(t.Context(), header)
		require.ErrorIs(t, err, ErrNoKey)
		require.ErrorContains(t, err, key.public)
		require.ErrorContains(t, err, advice)
		requireNoSecret(t, err, wrong.secret)
		require.False(t, k.Opens(key.public))
	}
}

func TestReplaceTakesTheOldKeysAway(t *testing.T) {
	old, next := newX25519(t), newX25519(t)
	k := keyring(t, old.secret)
	k.Replace(keyring(t, next.secret))
	require.False(t, k.Opens(old.public))
	require.True(t, k.Opens(next.public))
	k.Replace(nil)
	require.False(t, k.HasIdentities())
}
