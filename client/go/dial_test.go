package eddy_test

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"eddy.example/eddy"
	"eddy.example/eddy/internal/eddytest"
	"google.golang.org/grpc"
)

var once = eddy.WithRetry(eddy.RetryPolicy{Attempts: 1})

func TestATokenLeavesTheMachineInPlaintextOnlyIfAllowed(t *testing.T) {
	ctx, server := t.Context(), eddytest.Start(t)
	// Whatever the name, the connection goes to the test's own server.
	local := eddy.WithDialOptions(grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Address)
	}))
	token := eddy.WithToken("secret")
	for _, name := range []string{"eddy.invalid:1", "localhost.invalid:1", "127.0.0.1.invalid:1", "192.0.2.1:1"} {
		fails(t, errOf(eddy.Dial(ctx, "passthrough:///"+name, local, token)), eddy.ErrInvalidInput)
		connect(t, "passthrough:///"+name, local, token, eddy.AllowPlaintextToken())
	}
	for _, name := range []string{"localhost:1", "127.0.0.1:1", "[::1]:1"} {
		connect(t, "passthrough:///"+name, local, token)
	}
}

func TestAPrivateServerTakesItsSettingsAndEndsWithItsClient(t *testing.T) {
	ctx := t.Context()
	config := eddy.ServerConfig{Threads: 1, Device: "cpu", MemoryLimit: 1 << 28, StateDir: t.TempDir(), Flags: []string{"--lease=7m"}}
	client := must(eddy.Start(ctx, config))
	info := must(client.Info(ctx))
	equal(t, []any{info.Threads, info.MemoryLimit, info.Durable, info.Lease}, []any{1, int64(1 << 28), true, 7 * time.Minute})
	job := must(client.CreateJob(ctx, "job", lineSpec()))
	must(job.Contribute(ctx, batch(3)))
	must(job.WaitStep(ctx, 1))
	succeeds(t, client.Close())

	// Two servers cannot open one folder.
	client = must(eddy.Start(ctx, config))
	defer client.Close()
	equal(t, weight(ctx, must(client.Job(ctx, "job"))), -3)
}

func TestAPrivateServerHasAUnixSocketThatCountsAsLocal(t *testing.T) {
	ctx := t.Context()
	client := must(eddy.Start(ctx, eddy.ServerConfig{}))
	defer client.Close()
	socket, isUnix := strings.CutPrefix(client.Address(), "unix:")
	equal(t, isUnix, true)
	equal(t, must(os.Stat(socket)).Mode().Type(), fs.ModeSocket)
	must(client.CreateJob(ctx, "job", lineSpec()))
	equal(t, names(connect(t, client.Address(), eddy.WithToken("secret")).Jobs(ctx)), []string{"job"})
	succeeds(t, client.Close())
	equal(t, errors.Is(errOf(os.Stat(filepath.Dir(socket))), fs.ErrNotExist), true)
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	_, err := eddy.Start(t.Context(), eddy.ServerConfig{Flags: []string{"--no_such_flag"}})
	if fails(t, err, eddy.ErrUnavailable); !strings.Contains(err.Error(), "no_such_flag") {
		t.Errorf("%q does not name the flag", err)
	}
	fails(t, errOf(eddy.Start(t.Context(), eddy.ServerConfig{Path: t.TempDir() + "/eddyd"})), eddy.ErrUnavailable)
}

func TestCloseEndsCallsThatAreUnderWay(t *testing.T) {
	ctx, client := start(t)
	job := must(client.CreateJob(ctx, "job", lineSpec()))
	waited := make(chan error)
	go func() { waited <- errOf(job.Wait(ctx)) }()
	var last error
	for _, last = range must(client.LoadText(ctx, countText)).StreamRun(ctx, values{"n": int64(1) << 60}) {
		succeeds(t, client.Close())
	}
	equal(t, last, eddy.ErrClosed)
	equal(t, <-waited, eddy.ErrClosed)
}
