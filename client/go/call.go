package eddy

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/transfer"
	"eddy.example/eddy/internal/wire"
	"eddy.example/eddy/tensor"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
)

// A call is one request of the user's, with the transfers that its values need. One that names handles must be ended
// once the server has answered.
type call struct {
	*connection
	ctx context.Context
	// The bytes of values that the request can still carry.
	room int
	// What the call is a method of, if that is a handle, which the garbage collector must not free meanwhile.
	receiver *lease
	// The user's other handles, which not even a release frees meanwhile.
	pinned  []*holding
	uploads []upload
	// How often the server has lost some of those.
	losses int
	// Whether it goes on after the user's call has returned, and so needs copies of the values.
	isDetached bool
}

// An upload is a value that the request had no room for, under a handle that only this call needs.
type upload struct {
	value *eddypb.Value
	typ   tensor.Type
	lease *lease
	// The part of the request that names it.
	reference *eddypb.RemoteValue
}

func (c *connection) newCall(ctx context.Context) (*call, error) {
	if err := c.check(ctx); err != nil {
		return nil, err
	}
	return &call{connection: c, ctx: ctx, room: transfer.ChunkBytes}, nil
}

func (k *call) end() {
	for _, u := range k.uploads {
		u.lease.drop()
	}
	for _, h := range k.pinned {
		k.keeper.unpin(h)
	}
	runtime.KeepAlive(k.receiver)
}

// hold returns the handle of something of the user's, and pins it until the call ends.
func (k *call) hold(l *lease) (string, *Error) {
	switch {
	case l == nil:
		return "", errorf(codes.InvalidArgument, "INVALID_INPUT", "it is nil, or did not come from a client")
	case l.conn != k.connection:
		return "", errorf(codes.InvalidArgument, "INVALID_INPUT", "it belongs to another client")
	case l.ended.Load():
		return "", errorf(codes.NotFound, "STALE_HANDLE", "it has been released")
	}
	k.keeper.pin(l.holding)
	k.pinned = append(k.pinned, l.holding)
	runtime.KeepAlive(l)
	return l.handle, nil
}

// write returns the message of a value, after an upload if the request has no room for it. An error starts with kind and
// name.
func (k *call) write(value any, want tensor.Type, kind, name string) (*eddypb.Value, error) {
	if resident, ok := value.(*Resident); ok {
		handle, err := k.hold(resident.held())
		if err != nil {
			return nil, errorf(err.Code, err.Reason, "%s %q: %s", kind, name, err.Message)
		}
		return remoteValue(handle), nil
	}
	if err := wire.RequireKnownDType(want.DType); err != nil {
		return nil, unreadable(err)
	}
	message, size, err := encodeValue(value, want)
	if err != nil {
		return nil, invalidf("%s %q: %w", kind, name, err)
	}
	return k.place(message, size, want)
}

func (k *call) place(message *eddypb.Value, size int, typ tensor.Type) (*eddypb.Value, error) {
	// Protobuf limits how deeply messages nest.
	const deepestInline = 32
	// An upload would cost a tiny value more than it saves.
	const alwaysInline = 1 << 10
	if k.isDetached {
		message = proto.CloneOf(message)
	}
	if (size <= k.room || size <= alwaysInline) && typ.Depth <= deepestInline {
		k.room -= size
		return message, nil
	}
	resident, err := k.upload(k.ctx, message, typ)
	if err != nil {
		return nil, err
	}
	remote := remoteValue(resident.lease.handle)
	k.uploads = append(k.uploads, upload{message, typ, resident.lease, remote.GetRemote()})
	return remote, nil
}

// submit sends a request that the call has written, again if a restart of the server has lost its uploads. Release is
// as for invokeReleasing.
func (k *call) submit(method string, request proto.Message, release *[]string, response proto.Message) error {
	for {
		err := k.invokeReleasing(k.ctx, method, request, release, response)
		if err == nil {
			return nil
		}
		if err := k.repair(k.ctx, err); err != nil {
			return err
		}
	}
}

// repair returns nil if a refusal was for uploads that the server has lost, after it has repeated those and named them
// in the request. The user's own handles are beyond repair.
func (k *call) repair(ctx context.Context, refusal error) error {
	if len(k.uploads) == 0 || !errors.Is(refusal, ErrStaleHandle) {
		return refusal
	}
	var users []string
	if k.receiver != nil {
		users = append(users, k.receiver.handle)
	}
	for _, h := range k.pinned {
		users = append(users, h.handle)
	}
	request, response := &eddypb.RenewLeasesRequest{Handles: slices.Clone(users)}, &eddypb.RenewLeasesResponse{}
	for _, u := range k.uploads {
		request.Handles = append(request.Handles, u.lease.handle)
	}
	if err := k.invoke(ctx, eddypb.EddyService_RenewLeases_FullMethodName, request, response); err != nil {
		return err
	}
	isLost := func(handle string) bool { return slices.Contains(response.UnknownHandles, handle) }
	if len(response.UnknownHandles) == 0 || slices.ContainsFunc(users, isLost) {
		return refusal
	}
	if k.losses++; k.losses >= k.policy.Attempts {
		return errorf(codes.Unavailable, "", "the server at %s has lost the call's uploads in each attempt", k.address)
	}
	for i := range k.uploads {
		u := &k.uploads[i]
		if !isLost(u.lease.handle) {
			continue
		}
		resident, err := k.upload(ctx, u.value, u.typ)
		if err != nil {
			return err
		}
		u.lease.forget()
		u.lease, u.reference.Handle = resident.lease, resident.lease.handle
	}
	return nil
}

func remoteValue(handle string) *eddypb.Value {
	return &eddypb.Value{Kind: &eddypb.Value_Remote{Remote: &eddypb.RemoteValue{Handle: handle}}}
}

// writeAll is write for each of a map. If types is nil, the server alone checks the names and the types.
func (k *call) writeAll(values map[string]any, types map[string]tensor.Type, kind string) (map[string]*eddypb.Value, error) {
	if len(values) == 0 {
		return nil, nil
	}
	messages := make(map[string]*eddypb.Value, len(values))
	for name, value := range values {
		want, isKnown := types[name]
		if types != nil && !isKnown {
			return nil, invalidf("%s %q is unknown; there are %q", kind, name, slices.Sorted(maps.Keys(types)))
		}
		var err error
		if messages[name], err = k.write(value, want, kind, name); err != nil {
			return nil, err
		}
	}
	return messages, nil
}

func (k *call) writeCotangents(cotangents []any, outputs []Port) ([]*eddypb.Value, error) {
	if len(cotangents) != len(outputs) {
		const need = "there must be a cotangent or nil for each of the %d outputs, but there are %d"
		return nil, invalidf(need, len(outputs), len(cotangents))
	}
	messages := make([]*eddypb.Value, len(cotangents))
	for i, value := range cotangents {
		var err error
		if value == nil {
			messages[i] = &eddypb.Value{}
		} else if messages[i], err = k.write(value, outputs[i].Type, "the cotangent of", outputs[i].Name); err != nil {
			return nil, err
		}
	}
	return messages, nil
}

// read returns results, and fetches those that came as handles unless they are to stay resident. If it fails, all the
// handles are freed.
func (k *call) read(messages []*eddypb.Value, resident bool) ([]any, error) {
	values := make([]any, len(messages))
	var leases []*lease
	var failure error
	for i, message := range messages {
		var err error
		if message.GetRemote() == nil {
			values[i], err = decodeValue(message)
		} else if r, cause := k.newResident(message.GetRemote()); cause != nil {
			err = cause
		} else {
			values[i], leases = r, append(leases, r.lease)
		}
		if failure == nil {
			failure = err
		}
	}
	if resident && failure == nil {
		return values, nil
	}
	for i, value := range values {
		if r, ok := value.(*Resident); ok && failure == nil {
			values[i], failure = k.download(r)
		}
	}
	for _, l := range leases {
		l.drop()
	}
	if failure != nil {
		return nil, failure
	}
	return values, nil
}
