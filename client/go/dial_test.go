package eddy_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"eddy.example/eddy"
	"eddy.example/eddy/internal/eddytest"
	"google.golang.org/grpc"
)

var once = eddy.WithRetry(eddy.RetryPolicy{Attempts: 1})

// tlsRelay returns the address of a TLS server that passes all on to a plain one, and the authority of its certificate.
func tlsRelay(t *testing.T, target string) (string, *x509.CertPool) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	authority := x509.NewCertPool()
	authority.AddCert(must(x509.ParseCertificate(certificate)))
	listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		NextProtos:   []string{"h2"},
	}))
	t.Cleanup(func() { listener.Close() })
	pass := func(to, from net.Conn) {
		io.Copy(to, from)
		to.Close()
	}
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			if back, err := net.Dial("tcp", target); err != nil {
				front.Close()
			} else {
				go pass(front, back)
				go pass(back, front)
			}
		}
	}()
	return listener.Addr().String(), authority
}

func TestTLSCarriesCallsOnlyToAServerThatIsTrusted(t *testing.T) {
	ctx := t.Context()
	address, authority := tlsRelay(t, eddytest.Start(t).Address)
	client := connect(t, address, eddy.WithTLS(&tls.Config{RootCAs: authority}), eddy.WithToken("secret"))
	result := must(must(client.LoadText(ctx, doubleText)).Run(ctx, batch(ramp(200_000)...)))
	equal(t, floats(result.Outputs[0])[199_999], 399_998)

	fails(t, errOf(eddy.Dial(ctx, address, eddy.WithTLS(nil), once)), eddy.ErrUnavailable)
	fails(t, errOf(eddy.Dial(ctx, address, once)), eddy.ErrUnavailable)
}

func TestNamesBelongToTheirToken(t *testing.T) {
	ctx, address := t.Context(), eddytest.Start(t).Address
	must(connect(t, address, eddy.WithToken("a")).CreateJob(ctx, "job", lineSpec()))
	succeeds(t, errOf(connect(t, address, eddy.WithToken("a")).Job(ctx, "job")))
	fails(t, errOf(connect(t, address, eddy.WithToken("b")).Job(ctx, "job")), eddy.ErrNoSuchName)
	fails(t, errOf(eddy.Dial(ctx, address, eddy.WithToken("a\n"))), eddy.ErrInvalidInput)
}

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
