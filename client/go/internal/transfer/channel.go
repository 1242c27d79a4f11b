// Package transfer moves values of any size through gRPC's streams, in pieces, and spares them protobuf's copies.
package transfer

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
)

// ChunkBytes is about the most that one message carries.
const ChunkBytes = 1 << 20

// The settings of a connection. A fixed window also saves the pings with which gRPC would estimate one.
const (
	WindowBytes = 16 << 20
	BufferBytes = 256 << 10
)

// The numbers of the fields `pieces`, of both an upload's and a download's messages, and of `data` within a piece.
const (
	piecesField = 1
	dataField   = 3
)

// DialOptions returns the settings with which large messages travel well.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithStaticStreamWindowSize(WindowBytes),
		grpc.WithStaticConnWindowSize(WindowBytes),
		grpc.WithReadBufferSize(BufferBytes),
		grpc.WithWriteBufferSize(BufferBytes),
	}
}

func protoCodec() encoding.CodecV2 { return encoding.GetCodecV2(proto.Name) }
