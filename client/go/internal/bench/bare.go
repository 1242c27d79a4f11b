package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"eddy.example/eddy/internal/transfer"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const bareMethod = `The bare stream is a Go gRPC server in another process, with the stock protobuf codec. It moves messages of
1 MiB of bytes into one buffer that it keeps, and out of that. A download ends in a new slice, as Fetch does.
It and the health check use the Eddy client's window and buffer sizes.`

var (
	uploadStream   = grpc.StreamDesc{StreamName: "Upload", ClientStreams: true}
	downloadStream = grpc.StreamDesc{StreamName: "Download", ServerStreams: true}
)

// serveBare keeps so many bytes, and serves until its input ends. It greets as eddyd does.
func serveBare(size int) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	memory := make([]byte, size)
	upload, download := uploadStream, downloadStream
	upload.Handler = func(_ any, stream grpc.ServerStream) error {
		if err := receiveAll(stream.RecvMsg, memory); err != nil {
			return err
		}
		return stream.SendMsg(&emptypb.Empty{})
	}
	download.Handler = func(_ any, stream grpc.ServerStream) error {
		if err := stream.RecvMsg(&emptypb.Empty{}); err != nil {
			return err
		}
		return sendAll(stream.SendMsg, memory)
	}
	server := grpc.NewServer(
		grpc.StaticStreamWindowSize(transfer.WindowBytes),
		grpc.StaticConnWindowSize(transfer.WindowBytes),
		grpc.ReadBufferSize(transfer.BufferBytes),
		grpc.WriteBufferSize(transfer.BufferBytes),
	)
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "Bare", Streams: []grpc.StreamDesc{upload, download}}, nil)
	go func() {
		io.Copy(io.Discard, os.Stdin)
		server.Stop()
	}()
	fmt.Println("listening on", listener.Addr())
	return server.Serve(listener)
}

func sendAll(send func(any) error, data []byte) error {
	for chunk := range slices.Chunk(data, transfer.ChunkBytes) {
		if err := send(wrapperspb.Bytes(chunk)); err != nil {
			return err
		}
	}
	return nil
}

func receiveAll(receive func(any) error, into []byte) error {
	for {
		var chunk wrapperspb.BytesValue
		switch err := receive(&chunk); {
		case err == io.EOF && len(into) == 0:
			return nil
		case err != nil:
			return err
		}
		into = into[copy(into, chunk.Value):]
	}
}

func bareUpload(ctx context.Context, conn *grpc.ClientConn, data []byte) error {
	stream, err := conn.NewStream(ctx, &uploadStream, "/Bare/Upload")
	if err != nil {
		return err
	}
	if err := sendAll(stream.SendMsg, data); err != nil {
		return err
	}
	stream.CloseSend()
	return stream.RecvMsg(&emptypb.Empty{})
}

func bareDownload(ctx context.Context, conn *grpc.ClientConn, size int) error {
	stream, err := conn.NewStream(ctx, &downloadStream, "/Bare/Download")
	if err != nil {
		return err
	}
	if err := stream.SendMsg(&emptypb.Empty{}); err != nil {
		return err
	}
	stream.CloseSend()
	return receiveAll(stream.RecvMsg, make([]byte, size))
}
