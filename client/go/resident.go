package eddy

import (
	"context"
	"errors"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/transfer"
	"eddy.example/eddy/internal/wire"
	"eddy.example/eddy/tensor"
	"google.golang.org/grpc/codes"
)

// A Resident is a tensor or an array that stays on the server, and can be an input of any call of its client.
type Resident struct {
	// Type has all of a tensor's sizes.
	Type tensor.Type

	lease *lease
	// The server sends a small result along with its handle.
	copy *eddypb.Tensor
}

func (r *Resident) held() *lease {
	if r == nil {
		return nil
	}
	return r.lease
}

// Put stores a tensor of any size on the server.
func (c *Client) Put(ctx context.Context, value any) (*Resident, error) {
	return c.put(ctx, value, tensor.Type{})
}

// PutList stores the value of an array on the server. The type is the array's, so its Depth is at least 1.
func (c *Client) PutList(ctx context.Context, list any, typ tensor.Type) (*Resident, error) {
	if _, err := c.begin(ctx); err != nil {
		return nil, err
	}
	if typ.Depth < 1 || !typ.DType.IsValid() {
		return nil, invalidf("a list needs the type of an array, but has the dtype %v and the depth %d", typ.DType, typ.Depth)
	}
	return c.put(ctx, list, typ)
}

func (c *Client) put(ctx context.Context, value any, typ tensor.Type) (*Resident, error) {
	k, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	message, _, err := encodeValue(value, typ)
	if err != nil {
		return nil, invalidf("the value: %w", err)
	}
	return k.upload(ctx, message, typ)
}

// Fetch returns a new copy of the value: a tensor, or a [List].
func (r *Resident) Fetch(ctx context.Context) (any, error) {
	k, err := r.held().begin(ctx, "resident value")
	if err != nil {
		return nil, err
	}
	defer k.end()
	return k.download(r)
}

// Release frees the value. If it is an input of a call under way, or of a contribution in a pipeline, Release returns at
// once and the value is freed after those have ended. Repeats do nothing.
func (r *Resident) Release(ctx context.Context) error { return r.held().release(ctx, "resident value") }

func (c *connection) newResident(message *eddypb.RemoteValue) (*Resident, error) {
	l, err := c.adopt(message.GetHandle())
	if err != nil {
		return nil, err
	}
	return &Resident{Type: wire.DecodeType(message.GetType()), lease: l, copy: message.GetCopy()}, nil
}

func (k *call) upload(ctx context.Context, value *eddypb.Value, typ tensor.Type) (*Resident, error) {
	if list := value.GetList(); list != nil {
		list.Type = wire.EncodeType(typ)
	}
	var stored *eddypb.RemoteValue
	id, release := newRequestID(), k.keeper.take()
	err := k.retry(ctx, eddypb.EddyService_Upload_FullMethodName, func() (err error) {
		stored, err = transfer.Upload(ctx, k.service, value, id, release)
		return err
	})
	if err != nil {
		k.keeper.putBack(release)
		return nil, err
	}
	return k.newResident(stored)
}

// download needs the call to hold the value's lease.
func (k *call) download(r *Resident) (value any, err error) {
	if r.lease.ended.Load() {
		return nil, errorf(codes.NotFound, "STALE_HANDLE", "the resident value has been released")
	}
	if r.copy != nil {
		return decodeTensor(r.copy)
	}
	err = k.retry(k.ctx, eddypb.EddyService_Download_FullMethodName, func() (err error) {
		value, err = transfer.Download(k.ctx, k.service, r.lease.handle, k.admit)
		if errors.Is(err, transfer.ErrMalformed) {
			return unreadable(err)
		}
		return err
	})
	return value, err
}

// admit refuses a tensor that the server cannot have, since Go ends a process that allocates more than there is.
func (k *call) admit(bytes int) error {
	if int64(bytes) <= k.memoryLimit.Load() {
		return nil
	}
	info, err := k.info(k.ctx)
	if err == nil && int64(bytes) > info.MemoryLimit {
		return malformedf("a tensor of %d bytes is larger than the server's memory", bytes)
	}
	return err
}
