package eddy_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"eddy.example/eddy"
	"eddy.example/eddy/eddypb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
)

type infoServer struct {
	eddypb.UnimplementedEddyServiceServer
}

func (infoServer) GetServerInfo(context.Context, *eddypb.GetServerInfoRequest) (*eddypb.ServerInfo, error) {
	return &eddypb.ServerInfo{}, nil
}

// A cutConn loses what is written to it once it is cut, and tells neither side.
type cutConn struct {
	net.Conn
	isCut *atomic.Bool
}

func (c cutConn) Write(p []byte) (int, error) {
	if c.isCut.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// The network is in memory, and the clock is synctest's.
func TestOnlyAServerOnAnotherMachineIsGivenUpForSilence(t *testing.T) {
	for name, want := range map[string]error{"eddy.invalid:1": eddy.ErrUnavailable, "localhost:1": context.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			listener, server := bufconn.Listen(1<<16), grpc.NewServer()
			eddypb.RegisterEddyServiceServer(server, infoServer{})
			go server.Serve(listener)
			defer server.Stop()
			var isCut atomic.Bool
			dialer := grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
				conn, err := listener.DialContext(ctx)
				return cutConn{conn, &isCut}, err
			})
			client := connect(t, "passthrough:///"+name, eddy.WithDialOptions(dialer), once)
			isCut.Store(true)
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
			defer cancel()
			fails(t, errOf(client.Info(ctx)), want)
		})
	}
}
