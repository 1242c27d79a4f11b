package eddy

import (
	"context"
	"crypto/rand"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"eddy.example/eddy/eddypb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// A connection is what a client and all that came from it share. Every request that it is given must be safe to repeat:
// free of effects, or with a request id.
type connection struct {
	address string
	conn    *grpc.ClientConn
	service eddypb.EddyServiceClient
	private *privateServer
	policy  RetryPolicy
	opened  time.Time
	keeper  keeper
	closing sync.Once
	closed  chan struct{}
	// As the server last reported them.
	memoryLimit atomic.Int64
	durable     atomic.Bool
}

func newRequestID() string { return rand.Text() }

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return invalidf("the context is nil")
	}
	if ctx.Err() != nil {
		return contextError(ctx)
	}
	return nil
}

// check returns why a call cannot go on, if it cannot.
func (c *connection) check(ctx context.Context) error {
	if c.isClosed() {
		return ErrClosed
	}
	return checkContext(ctx)
}

func (c *connection) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

// invoke makes a call with one response.
func (c *connection) invoke(ctx context.Context, method string, request, response proto.Message) error {
	return c.retry(ctx, method, func() error { return blameRequest(request, c.conn.Invoke(ctx, method, request, response)) })
}

// invokeReleasing is invoke, after filling release, a field of the request, with the handles that wait to be freed.
func (c *connection) invokeReleasing(
	ctx context.Context, method string, request proto.Message, release *[]string, response proto.Message,
) error {
	*release = c.keeper.take()
	err := c.invoke(ctx, method, request, response)
	if err != nil {
		c.keeper.putBack(*release)
	}
	return err
}

// blameRequest tells a request that cannot be written, as with a name that is not UTF-8, from a fault of the server's.
func blameRequest(request proto.Message, err error) error {
	if status.Code(err) == codes.Internal {
		if _, cause := proto.Marshal(request); cause != nil {
			return invalidf("the request cannot be written: %w", cause)
		}
	}
	return err
}

// receive makes one attempt at a call with a stream of responses, which is cancelled if each returns an error.
func receive[Response any](
	ctx context.Context, c *connection, method string, request proto.Message, each func(*Response) error,
) error {
	return receiveOrDiscard(ctx, c, method, request, each, nil)
}

// receiveOrDiscard is receive, and gives discard the responses that had arrived unread if each ends the call.
func receiveOrDiscard[Response any](
	ctx context.Context, c *connection, method string, request proto.Message, each func(*Response) error, discard func(*Response),
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	if err != nil {
		return err
	}
	if err := stream.SendMsg(request); err != nil && err != io.EOF {
		return blameRequest(request, err)
	}
	stream.CloseSend()
	defer func() {
		// gRPC reports a cancellation only after the responses that it has.
		cancel()
		for discard != nil {
			response := new(Response)
			if stream.RecvMsg(response) != nil {
				return
			}
			discard(response)
		}
	}()
	for {
		response := new(Response)
		if err := stream.RecvMsg(response); err == io.EOF {
			return nil
		} else if err != nil {
			// A repeat of the call may get the same handles.
			discard = nil
			return err
		}
		if err := each(response); err != nil {
			return err
		}
	}
}

// eachPage asks for pages, with a token that starts as given, until one returns no further token.
func eachPage(token *string, page func() (next string, err error)) error {
	for seen := map[string]bool{}; !seen[*token]; {
		seen[*token] = true
		next, err := page()
		if err != nil || next == "" {
			return err
		}
		*token = next
	}
	return malformedf("a list goes round in a circle")
}

// translate returns an error of gRPC's as an *Error.
func (c *connection) translate(ctx context.Context, method string, err error) error {
	if _, isDone := err.(*Error); isDone {
		return err
	}
	if c.isClosed() {
		return ErrClosed
	}
	e := fromStatus(status.Convert(err))
	// A server that is stopping cancels the calls that it cannot answer.
	isAway := e.Code == codes.Unavailable || e.Code == codes.Canceled
	if ctx.Err() != nil && (isAway || e.Code == codes.DeadlineExceeded) {
		return contextError(ctx)
	}
	if !isAway {
		c.explain(ctx, method, e)
		return e
	}
	if c.private != nil && c.private.Err() != nil {
		return errorf(codes.Unavailable, e.Reason, "the private %w", c.private.Err())
	}
	return errorf(codes.Unavailable, e.Reason, "the server at %s is unavailable: %s", c.address, e.Message)
}
