package eddy_test

import (
	"bytes"
	"context"
	"net"
	"runtime"
	"sync/atomic"
	"testing"

	"eddy.example/eddy"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/internal/eddytest"
	"eddy.example/eddy/tensor"
	"google.golang.org/grpc"
)

// A listeningConn notes when some bytes have arrived, which may be long before anybody reads their message.
type listeningConn struct {
	net.Conn
	awaited, recent []byte
	hasArrived      *atomic.Bool
}

func (c *listeningConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.recent = append(c.recent[max(0, len(c.recent)-len(c.awaited)):], p[:n]...)
	if bytes.Contains(c.recent, c.awaited) {
		c.hasArrived.Store(true)
	}
	return n, err
}

func TestLeavingAStreamFreesTheEmitsAndResultsThatWereNotRead(t *testing.T) {
	const lastOutput = "the last output"
	for name, leave := range map[string]func(cancel func()) (breaks bool){
		"by a break":     func(func()) bool { return true },
		"by its context": func(cancel func()) bool { cancel(); return false },
		"by a panic":     func(func()) bool { panic("enough") },
	} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			var hasEnded atomic.Bool
			dialer := grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
				return &listeningConn{Conn: conn, awaited: []byte(lastOutput), hasArrived: &hasEnded}, err
			})
			client := connect(t, eddytest.Start(t).Address, eddy.WithDialOptions(dialer))
			b := graph.New()
			large := b.Broadcast(b.Input("x", tensor.F64), 600_000)
			b.Emit(0, "small")
			for range 3 {
				b.Emit(large, "large")
			}
			program := must(client.Load(ctx, must(b.Build(large, tensor.Vector([]byte(lastOutput))))))
			split := must(program.Split(ctx, []string{"x"}))

			var held int64
			func() {
				defer func() { recover() }()
				cancellable, cancel := context.WithCancel(ctx)
				defer cancel()
				for _, err := range split.StreamForward(cancellable, values{"x": 1}) {
					if err != nil {
						break
					}
					eventually(t, "the results arrived", hasEnded.Load)
					if held = must(client.Info(ctx)).Handles; leave(cancel) {
						break
					}
				}
			}()
			// The program and the split; three emits, an output and a saved state.
			equal(t, held, 2+5)
			equal(t, must(client.Info(ctx)).Handles, 2)
			runtime.KeepAlive([]any{program, split})
		})
	}
}

func TestAStreamReadsItsInputsInEachLoop(t *testing.T) {
	ctx, client := start(t)
	x := make([]float64, 1)
	stream := must(client.LoadText(ctx, doubleText)).StreamRun(ctx, values{"x": x})
	for _, x[0] = range []float64{3, 5} {
		result, _, err := drain(stream)
		succeeds(t, err)
		equal(t, floats(result.Outputs[0]), []float64{2 * x[0]})
	}
}
