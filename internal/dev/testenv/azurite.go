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
	program := filepath.Join(toolDir(tb, "azurite"), "node_modules", ".bin", "azurite-blob")
	server := storeServer{readyPath: "/", command: func(_ string, ports []int) *exec.Cmd {
		cmd := exec.Command(program, "--blobHost", "127.0.0.1", "--blobPort", strconv.Itoa(ports[0]),
			"--inMemoryPersistence", "--disableTelemetry", "--silent", "--skipApiVersionCheck")
		cmd.Env = append(os.Environ(), "AZURITE_ACCOUNTS="+storeUser+":"+storeKey)
		return cmd
	}}
	return newBucket(tb, "azblob", sharedAzurite.get(tb, server.start)+"/"+storeUser)
}
