package transfer

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"eddy.example/eddy/eddypb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Fewer bytes than this are copied, and share their message with other pieces.
const leastLent = 64 << 10

// Upload makes one attempt to store a value. Its errors are gRPC's.
func Upload(
	ctx context.Context, service eddypb.EddyServiceClient, value *eddypb.Value, requestID string, release []string,
) (*eddypb.RemoteValue, error) {
	codec := &lender{CodecV2: protoCodec(), repaid: make(chan struct{}, 1)}
	defer codec.settle()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := service.Upload(ctx, grpc.ForceCodecV2(codec))
	if err != nil {
		return nil, err
	}
	w := writer{send: stream.Send, next: &eddypb.UploadRequest{RequestId: requestID, Release: release}}
	if err = w.write(value); err == nil {
		err = w.flush()
	}
	// EOF means that the server has answered already.
	if err != nil && err != io.EOF {
		return nil, err
	}
	return stream.CloseAndRecv()
}

type writer struct {
	send func(*eddypb.UploadRequest) error
	next *eddypb.UploadRequest
	size int
}

func (w *writer) write(value *eddypb.Value) error {
	switch kind := value.GetKind().(type) {
	case *eddypb.Value_Tensor:
		return w.writeTensor(kind.Tensor)
	case *eddypb.Value_List:
		start := &eddypb.Piece_ListStart{Type: kind.List.Type, Length: int64(len(kind.List.Elements))}
		err := w.add(&eddypb.Piece{Kind: &eddypb.Piece_List{List: start}})
		for _, element := range kind.List.Elements {
			if err == nil {
				err = w.write(element)
			}
		}
		return err
	}
	return w.add(&eddypb.Piece{})
}

func (w *writer) writeTensor(t *eddypb.Tensor) error {
	if len(t.Data) < leastLent {
		return w.add(&eddypb.Piece{Kind: &eddypb.Piece_Tensor{Tensor: t}})
	}
	err := w.add(&eddypb.Piece{Kind: &eddypb.Piece_Tensor{Tensor: &eddypb.Tensor{Dtype: t.Dtype, Shape: t.Shape}}})
	if err == nil {
		err = w.flush()
	}
	for chunk := range slices.Chunk(t.Data, ChunkBytes) {
		if err == nil {
			err = w.send(&eddypb.UploadRequest{Pieces: []*eddypb.Piece{{Kind: &eddypb.Piece_Data{Data: chunk}}}})
		}
	}
	return err
}

func (w *writer) add(piece *eddypb.Piece) error {
	const framing = 8
	w.next.Pieces = append(w.next.Pieces, piece)
	if w.size += framing + proto.Size(piece); w.size < ChunkBytes {
		return nil
	}
	return w.flush()
}

func (w *writer) flush() error {
	full := w.next
	if len(full.Pieces) == 0 {
		return nil
	}
	w.next, w.size = &eddypb.UploadRequest{}, 0
	return w.send(full)
}

// A lender is a codec that hands gRPC the caller's own bytes, and the pool to which gRPC gives them back.
type lender struct {
	encoding.CodecV2
	lent   atomic.Int64
	repaid chan struct{}
}

func (l *lender) Marshal(message any) (mem.BufferSlice, error) {
	request, _ := message.(*eddypb.UploadRequest)
	if len(request.GetPieces()) != 1 || request.RequestId != "" || len(request.Release) > 0 {
		return l.CodecV2.Marshal(message)
	}
	data := request.Pieces[0].GetData()
	if len(data) < leastLent || mem.IsBelowBufferPoolingThreshold(len(data)) {
		return l.CodecV2.Marshal(message)
	}
	l.lent.Add(1)
	return mem.BufferSlice{mem.SliceBuffer(dataHeader(len(data))), mem.NewBuffer(&data, l)}, nil
}

// dataHeader returns what precedes the bytes in a message that has only one piece, of data.
func dataHeader(length int) []byte {
	header := protowire.AppendTag(make([]byte, 0, 16), piecesField, protowire.BytesType)
	header = protowire.AppendVarint(header, uint64(protowire.SizeTag(dataField)+protowire.SizeBytes(length)))
	header = protowire.AppendTag(header, dataField, protowire.BytesType)
	return protowire.AppendVarint(header, uint64(length))
}

func (l *lender) Get(length int) *[]byte { return new(make([]byte, length)) }

func (l *lender) Put(*[]byte) {
	l.lent.Add(-1)
	select {
	case l.repaid <- struct{}{}:
	default:
	}
}

// settle waits until gRPC no longer reads the caller's bytes, which matters after a failure. A connection that is stuck
// must not outlast the caller's deadline by much; what it sends later belongs to an upload that nobody will use.
func (l *lender) settle() {
	if l.lent.Load() == 0 {
		return
	}
	for limit := time.After(250 * time.Millisecond); l.lent.Load() > 0; {
		select {
		case <-l.repaid:
		case <-limit:
			return
		}
	}
}
