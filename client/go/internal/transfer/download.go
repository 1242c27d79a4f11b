package transfer

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/wire"
	"eddy.example/eddy/tensor"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed is wrapped by the errors for pieces that do not make one value.
var ErrMalformed = errors.New("a download is malformed")

// Download makes one attempt to fetch a value: a tensor, or a []any of values and nils. It asks admit before it
// allocates a tensor of so many bytes. Its errors are gRPC's, admit's, or wrap [ErrMalformed] and, if that
// is the cause, a [wire.LaterError].
func Download(ctx context.Context, service eddypb.EddyServiceClient, handle string, admit func(int) error) (any, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &reader{CodecV2: protoCodec(), admit: admit}
	var err error
	if r.stream, err = service.Download(ctx, &eddypb.DownloadRequest{Handle: handle}, grpc.ForceCodecV2(r)); err != nil {
		return nil, err
	}
	value, err := r.read(0)
	if err == nil && len(r.pieces) == 0 {
		// Reading to the end lets the server see the call succeed.
		if _, err = r.stream.Recv(); err == io.EOF && value != nil {
			return value, nil
		}
	}
	if err == nil || err == io.EOF {
		err = fmt.Errorf("%w: it does not have exactly one value", ErrMalformed)
	}
	return nil, err
}

// A reader is also its stream's codec, so that bytes go straight from gRPC's buffers into their tensor.
type reader struct {
	encoding.CodecV2
	stream grpc.ServerStreamingClient[eddypb.DownloadResponse]
	admit  func(int) error
	// Those that have arrived, and are not yet read.
	pieces []*eddypb.Piece
	// The rest of the tensor that is being read.
	unfilled []byte
}

func (r *reader) receive() error {
	response, err := r.stream.Recv()
	r.pieces = response.GetPieces()
	for _, piece := range r.pieces {
		if piece.GetKind() != nil {
			continue
		}
		if err := wire.RequireKnown(piece, "the kind of a value"); err != nil {
			return fmt.Errorf("%w: %w", ErrMalformed, err)
		}
	}
	return err
}

func (r *reader) pop() *eddypb.Piece {
	piece := r.pieces[0]
	r.pieces = r.pieces[1:]
	return piece
}

func (r *reader) read(depth int) (any, error) {
	for len(r.pieces) == 0 {
		if err := r.receive(); err != nil {
			return nil, err
		}
	}
	switch kind := r.pop().GetKind().(type) {
	case nil:
		return nil, nil
	case *eddypb.Piece_Tensor:
		return r.readTensor(kind.Tensor)
	case *eddypb.Piece_List:
		if depth >= tensor.MaxDepth || kind.List.GetLength() < 0 {
			return nil, fmt.Errorf("%w: a list is too deep, or has a negative length", ErrMalformed)
		}
		list := []any{}
		for range kind.List.GetLength() {
			element, err := r.read(depth + 1)
			if err != nil {
				return nil, err
			}
			list = append(list, element)
		}
		return list, nil
	}
	return nil, fmt.Errorf("%w: it has bytes that belong to no tensor", ErrMalformed)
}

func (r *reader) readTensor(start *eddypb.Tensor) (tensor.Any, error) {
	size, err := wire.ByteSize(start)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if err := r.admit(size); err != nil {
		return nil, err
	}
	var t tensor.Any
	if t, r.unfilled, err = wire.Allocate(start); err != nil {
		return nil, fmt.Errorf("%w: %v", ErrMalformed, err)
	}
	for err = r.fill(start.GetData()); err == nil && len(r.unfilled) > 0; {
		if len(r.pieces) == 0 {
			err = r.receive()
		} else if piece, ok := r.pop().GetKind().(*eddypb.Piece_Data); ok {
			err = r.fill(piece.Data)
		} else {
			err = fmt.Errorf("%w: a tensor lacks %d bytes", ErrMalformed, len(r.unfilled))
		}
	}
	if err != nil {
		return nil, err
	}
	wire.Normalize(t)
	return t, nil
}

func (r *reader) fill(data []byte) error {
	if len(data) > len(r.unfilled) {
		return fmt.Errorf("%w: a tensor has more bytes than its shape", ErrMalformed)
	}
	r.unfilled = r.unfilled[copy(r.unfilled, data):]
	return nil
}

// Unmarshal leaves the message empty if it has only further bytes of the tensor, and writes those in their place.
func (r *reader) Unmarshal(data mem.BufferSlice, message any) error {
	var start [2 * (1 + binary.MaxVarintLen64)]byte
	head := start[:data.CopyTo(start[:])]
	header := head[:dataHeaderLength(head)]
	length := data.Len() - len(header)
	if length > len(r.unfilled) || !bytes.Equal(header, dataHeader(length)) {
		return r.CodecV2.Unmarshal(data, message)
	}
	skip := len(header)
	for _, buffer := range data {
		part := buffer.ReadOnlyData()
		skipped := min(skip, len(part))
		skip -= skipped
		r.unfilled = r.unfilled[copy(r.unfilled, part[skipped:]):]
	}
	return nil
}

// dataHeaderLength returns the bytes that two tags and two lengths take at the start of a message, or 0.
func dataHeaderLength(head []byte) int {
	length := 0
	for range 4 {
		_, n := protowire.ConsumeVarint(head[length:])
		if n < 0 {
			return 0
		}
		length += n
	}
	return length
}
