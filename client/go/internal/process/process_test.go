package process_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"eddy.example/eddy/internal/process"
)

func TestAPrivateServerThatIsKilledLeavesNoFolder(t *testing.T) {
	server, err := process.Start(t.Context(), "eddyd", "--listen=private")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Kill()
	socket := strings.TrimPrefix(server.Address, "unix:")
	if _, err := os.Stat(socket); err != nil {
		t.Fatal(err)
	}
	server.Kill()
	if _, err := os.Stat(filepath.Dir(socket)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("looking for the folder of %s gives %v, want that it does not exist", socket, err)
	}
}
