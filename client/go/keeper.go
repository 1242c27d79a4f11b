package eddy

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"eddy.example/eddy/eddypb"
)

const (
	// Keeps a message of handles far below gRPC's limit.
	handlesPerMessage = 4096
	// The longest that a dropped handle waits for a call to ride on.
	flushInterval       = time.Second
	housekeepingTimeout = 5 * time.Second
	closeTimeout        = 3 * time.Second
)

// A holding is shared by the leases of one handle, as when a program is listed. The keeper's lock guards it.
type holding struct {
	handle string
	leases int
	// How many of the leases are pins.
	pins int
	// Otherwise another client made the handle, and this one only renews it.
	owned bool
}

// A keeper knows which handles to renew, and which to free.
type keeper struct {
	mu      sync.Mutex
	held    map[string]*holding
	dropped []string
	// Held while dropped handles are on their way in a call of their own, so that Info can wait for that.
	flushing chan struct{}
	stop     func()
}

func (k *keeper) hold(handle string, owned bool) *holding {
	k.mu.Lock()
	defer k.mu.Unlock()
	h := k.held[handle]
	if h == nil {
		h = &holding{handle: handle}
		k.held[handle] = h
	}
	h.leases++
	h.owned = h.owned || owned
	return h
}

func (k *keeper) drop(h *holding) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if h.leases--; h.leases == 0 && k.held[h.handle] == h {
		delete(k.held, h.handle)
		if h.owned {
			k.dropped = append(k.dropped, h.handle)
		}
	}
}

// pin keeps a handle, even if its lease is released, until unpin.
func (k *keeper) pin(h *holding) {
	k.mu.Lock()
	defer k.mu.Unlock()
	h.leases++
	h.pins++
}

func (k *keeper) unpin(h *holding) {
	k.mu.Lock()
	h.pins--
	k.mu.Unlock()
	k.drop(h)
}

func (k *keeper) forget(handles ...string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, handle := range handles {
		delete(k.held, handle)
	}
}

func (k *keeper) forgetIfFreeable(h *holding) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !h.owned || h.pins > 0 || k.held[h.handle] != h {
		return false
	}
	delete(k.held, h.handle)
	return true
}

// take returns handles for a request to free. If that fails, they must be put back.
func (k *keeper) take() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	count := min(len(k.dropped), handlesPerMessage)
	if count == 0 {
		return nil
	}
	taken := k.dropped[:count:count]
	k.dropped = k.dropped[count:]
	return taken
}

func (k *keeper) putBack(handles []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.dropped = append(k.dropped, handles...)
}

func (k *keeper) handles() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Keys(k.held))
}

// takeAll returns every handle that is the client's to free.
func (k *keeper) takeAll() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	all := k.dropped
	for handle, h := range k.held {
		if h.owned {
			all = append(all, handle)
		}
	}
	k.dropped = nil
	clear(k.held)
	return all
}

func (c *connection) free(ctx context.Context, handles []string) error {
	request := &eddypb.ReleaseRequest{Handles: handles}
	err := c.invoke(ctx, eddypb.EddyService_Release_FullMethodName, request, &eddypb.ReleaseResponse{})
	if err != nil {
		c.keeper.putBack(handles)
	}
	return err
}

// flush frees the handles that have been dropped.
func (c *connection) flush(ctx context.Context) error {
	select {
	case c.keeper.flushing <- struct{}{}:
		defer func() { <-c.keeper.flushing }()
	case <-ctx.Done():
		return contextError(ctx)
	}
	for {
		handles := c.keeper.take()
		if handles == nil {
			return nil
		}
		if err := c.free(ctx, handles); err != nil {
			return err
		}
	}
}

// renew returns the length of a lease, which a new server may have changed, or 0.
func (c *connection) renew(ctx context.Context) (length time.Duration, err error) {
	for handles := range slices.Chunk(c.keeper.handles(), handlesPerMessage) {
		// One attempt will do, since the next round comes sooner than a repeat might.
		response, err := c.service.RenewLeases(ctx, &eddypb.RenewLeasesRequest{Handles: handles})
		if err != nil {
			return 0, err
		}
		c.keeper.forget(response.UnknownHandles...)
		length = response.Lease.AsDuration()
	}
	return length, nil
}

// startKeeper renews and frees handles in the background. A failure is met by the next round.
func (c *connection) startKeeper(length time.Duration) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	c.keeper.stop = func() { cancel(); running.Wait() }
	repeat := func(round func(context.Context) (pause time.Duration)) {
		for ctx.Err() == nil {
			limited, cancel := context.WithTimeout(ctx, housekeepingTimeout)
			pause := round(limited)
			cancel()
			select {
			case <-ctx.Done():
			case <-time.After(max(pause, time.Millisecond)):
			}
		}
	}
	if length <= 0 {
		length = time.Minute
	}
	running.Go(func() {
		repeat(func(ctx context.Context) time.Duration {
			c.flush(ctx)
			return flushInterval
		})
	})
	running.Go(func() {
		repeat(func(ctx context.Context) time.Duration {
			latest, err := c.renew(ctx)
			if err != nil {
				return min(length/8, time.Second)
			}
			if latest > 0 {
				length = latest
			}
			return length / 5
		})
	})
}

// stopKeeper frees all handles, unless the server is about to end anyway.
func (c *connection) stopKeeper() {
	c.keeper.stop()
	if c.private != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	for handles := range slices.Chunk(c.keeper.takeAll(), handlesPerMessage) {
		if _, err := c.service.Release(ctx, &eddypb.ReleaseRequest{Handles: handles}); err != nil {
			return
		}
	}
}
