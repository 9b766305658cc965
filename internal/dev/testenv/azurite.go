package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

var sharedAzurite shared[string]

// Azurite returns a new container on an emulator of Azure Blob Storage.
func Azurite(tb testing.TB) Bucket {
	tb.Helper()
	toolDir(tb, "azurite")
	return newBucket(tb, "azblob", sharedAzurite.get(tb, AzuriteOptions{}.Start))
}

// AzuriteOptions describes a server. The zero value speaks plain HTTP.
type AzuriteOptions struct {
	// TLS is the server's identity.
	TLS *Identity
}

// Start starts a server that keeps its blobs in memory, and returns the account's endpoint.
func (o AzuriteOptions) Start(dir string) (endpoint string, stop func(), err error) {
	tool, err := findTool("azurite")
	if err != nil {
		return "", nil, err
	}
	args := []string{"--blobHost", "127.0.0.1", "--inMemoryPersistence", "--disableTelemetry", "--silent"}
	server := storeServer{readyPath: "/", command: func(_ string, ports []int) *exec.Cmd {
		cmd := exec.Command(filepath.Join(tool, "node_modules", ".bin", "azurite-blob"), args...)
		cmd.Args = append(cmd.Args, "--blobPort", strconv.Itoa(ports[0]))
		cmd.Env = append(os.Environ(), "AZURITE_ACCOUNTS="+storeUser+":"+storeKey)
		return cmd
	}}
	if o.TLS != nil {
		server.roots, args = o.TLS.Pool(), append(args, "--cert", o.TLS.CertPath, "--key", o.TLS.Path)
	}
	endpoint, stop, err = server.start(dir)
	return endpoint + "/" + storeUser, stop, err
}
