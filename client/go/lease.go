package eddy

import (
	"context"
	"runtime"
	"sync/atomic"
)

// A lease keeps a handle alive while it is reachable itself. A call that names the handle must hold the lease to its end.
type lease struct {
	conn    *connection
	handle  string
	holding *holding
	cleanup runtime.Cleanup
	ended   atomic.Bool
}

// adopt takes on a handle that the server has made for this client.
func (c *connection) adopt(handle string) (*lease, error) { return c.lease(handle, true) }

func (c *connection) lease(handle string, owned bool) (*lease, error) {
	if handle == "" {
		return nil, malformedf("a handle is missing")
	}
	l := &lease{conn: c, handle: handle, holding: c.keeper.hold(handle, owned)}
	l.cleanup = runtime.AddCleanup(l, c.keeper.drop, l.holding)
	return l, nil
}

// begin starts a call that names the handle.
func (l *lease) begin(ctx context.Context, what string) (*call, error) {
	if l == nil {
		return nil, notMade(what)
	}
	k, err := l.conn.newCall(ctx)
	if err == nil {
		k.receiver = l
	}
	return k, err
}

// drop does now what the garbage collector would: the handle is freed with the next call.
func (l *lease) drop() {
	if !l.ended.Swap(true) {
		l.cleanup.Stop()
		l.conn.keeper.drop(l.holding)
	}
}

// forget notes that the server has freed the handle.
func (l *lease) forget() {
	l.conn.keeper.forget(l.handle)
	l.drop()
}

// release frees the handle now; or later, if that fails or the handle is pinned.
func (l *lease) release(ctx context.Context, what string) error {
	if l == nil {
		return notMade(what)
	}
	c := l.conn
	defer l.drop()
	isOurs := c.keeper.forgetIfFreeable(l.holding)
	if _, err := c.newCall(ctx); err != nil {
		if isOurs {
			c.keeper.putBack([]string{l.handle})
		}
		return err
	}
	if !isOurs {
		return nil
	}
	return c.free(ctx, append(c.keeper.take(), l.handle))
}
