package eddy_test

import (
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"eddy.example/eddy"
	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/eddytest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// A disguise is how a proxy makes a real server seem older or newer.
type disguise struct {
	version string
	// The names of the methods and services that it lacks.
	missing []string
	// They see each message that passes either way, however deeply nested.
	edits []func(proto.Message)
}

type proxy struct {
	server   *grpc.ClientConn
	disguise atomic.Pointer[disguise]
}

// startProxied returns a client of a new server, behind a proxy that so far changes nothing.
func startProxied(t *testing.T) (*proxy, *eddy.Client) {
	t.Helper()
	plain := grpc.WithTransportCredentials(insecure.NewCredentials())
	p := &proxy{server: must(grpc.NewClient(eddytest.Start(t).Address, plain, grpc.WithNoProxy()))}
	p.play(eddy.Version)
	listener, front := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer(grpc.UnknownServiceHandler(p.relay))
	go front.Serve(listener)
	t.Cleanup(func() {
		front.Stop()
		p.server.Close()
	})
	return p, connect(t, listener.Addr().String())
}

func (p *proxy) play(version string, edits ...func(proto.Message)) {
	p.disguise.Store(&disguise{version: version, edits: edits})
}

func (p *proxy) playWithout(version string, missing ...string) {
	p.disguise.Store(&disguise{version: version, missing: missing})
}

// each applies an edit to the messages of one type.
func each[M proto.Message](edit func(M)) func(proto.Message) {
	return func(message proto.Message) {
		if message, ok := message.(M); ok {
			edit(message)
		}
	}
}

// addLaterField adds field 99, which no message has.
func addLaterField[M proto.Message](message M) {
	message.ProtoReflect().SetUnknown([]byte{0x98, 0x06, 0x01})
}

func (p *proxy) relay(_ any, near grpc.ServerStream) error {
	path, _ := grpc.MethodFromServerStream(near)
	name, d := strings.ReplaceAll(path[1:], "/", "."), p.disguise.Load()
	if slices.ContainsFunc(strings.Split(name, "."), func(part string) bool { return slices.Contains(d.missing, part) }) {
		return status.Error(codes.Unimplemented, "")
	}
	method := must(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))).(protoreflect.MethodDescriptor)
	// On the wire, every call is a stream both ways.
	far, err := p.server.NewStream(near.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, path)
	if err != nil {
		return err
	}
	go func() {
		d.pass(method.Input(), near.RecvMsg, far.SendMsg)
		far.CloseSend()
	}()
	return d.pass(method.Output(), far.RecvMsg, near.SendMsg)
}

func (d *disguise) pass(kind protoreflect.MessageDescriptor, receive, send func(any) error) error {
	for {
		message := must(protoregistry.GlobalTypes.FindMessageByName(kind.FullName())).New()
		if err := receive(message.Interface()); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		if info, ok := message.Interface().(*eddypb.ServerInfo); ok {
			info.Version = d.version
		}
		d.edit(message)
		if err := send(message.Interface()); err != nil {
			return err
		}
	}
}

func (d *disguise) edit(message protoreflect.Message) {
	for field, value := range message.Range {
		switch {
		case field.Message() == nil || field.IsMap() && field.MapValue().Message() == nil:
		case field.IsMap():
			for _, entry := range value.Map().Range {
				d.edit(entry.Message())
			}
		case field.IsList():
			for i := range value.List().Len() {
				d.edit(value.List().Get(i).Message())
			}
		default:
			d.edit(value.Message())
		}
	}
	for _, edit := range d.edits {
		edit(message.Interface())
	}
}
