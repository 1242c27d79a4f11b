// Package eddy is a client of Eddy, a server that runs and differentiates tensor programs, and trains them in jobs.
//
// [Dial] connects to a server, and [Start] runs a private one. Package graph builds the programs that [Client.Load] and
// [Client.CreateJob] take. A client, and all that comes from it, is safe for concurrent use. The exported fields of what
// it returns only describe; changing them changes nothing on the server.
//
// # Values
//
// An input is one of these:
//
//   - a tensor.Tensor of the input's dtype, or a slice of its elements, which is a vector;
//   - a Go number or a bool, which takes the input's dtype and must fit it (where that is not known, an integer is i64
//     and a float f32);
//   - for an array, a [List] or any other slice of such values;
//   - a [*Resident] of the same client.
//
// A call reads its inputs until it returns, but a stream reads them during each loop over it; see [Event].
//
// Large inputs are sent straight from their slices. If a call fails or is cancelled meanwhile, and its connection is
// stuck, it returns after a quarter of a second although gRPC may still read the slices. What it reads has no effect,
// but a write to them would be a data race, and they must stay mapped. So after such an error, leave the slices to the
// garbage collector rather than fill them again. This does not apply to a [Pipeline], which sends copies.
//
// A result is a tensor.Tensor, which [As] and [Item] unwrap, or a [List], or with [KeepResident] a [*Resident]. Values
// of any size travel by themselves.
//
// # Handles
//
// A [Program], [Split], [Saved], [Resident] or [Snapshot] holds memory on the server under a lease, which the client
// renews. Its Release method frees that at once. Otherwise it is freed some time after the garbage collector finds it
// unused, or when the client is closed. The collector does not see how much the server holds, so release what is large.
// Handles do not outlast the server; after a restart they give [ErrStaleHandle].
//
// # Tenants
//
// Handles and names belong to the caller's tenant. A server with a file of tenants finds that, and the caller's [Role],
// from [WithToken] or from the certificate in [WithTLS]. On any other, all callers are one tenant. [Job.Share] opens a
// job to another.
//
// # Errors
//
// Every error is an [*Error]. A call that finds the server unavailable is repeated as its [RetryPolicy] says, under the
// same request id, so that it has its effect only once. If a restart has lost its large inputs, it sends those again.
// When a context ends, the server stops the call too.
package eddy

import (
	"context"
	"fmt"
	"time"

	"eddy.example/eddy/eddypb"
	"google.golang.org/grpc/codes"
)

// A Client is a connection to one server.
type Client struct {
	*connection
}

func (c *Client) begin(ctx context.Context) (*call, error) {
	if c == nil || c.connection == nil {
		return nil, notMade("client")
	}
	return c.newCall(ctx)
}

// Address returns that of the server.
func (c *Client) Address() string {
	if c == nil || c.connection == nil {
		return ""
	}
	return c.address
}

// Info describes a server, and the caller's use of it.
type Info struct {
	Version string
	// IRVersion is the newest version of programs that it reads.
	IRVersion int
	Device    string
	Threads   int
	// Lease is how long a handle lives without use or renewal.
	Lease time.Duration
	// MemoryUsed is the bytes that are charged to the caller's tenant, and MemoryLimit the most that may be.
	MemoryUsed, MemoryLimit int64
	// Handles is how many that tenant holds.
	Handles int64
	// Durable says that it has a state folder, in which jobs, data sets and saved programs outlast it.
	Durable bool
	// Tenant and Role are the caller's. On a server that asks for no credentials, all are admins of "default".
	Tenant string
	Role   Role
	// Quotas are the tenant's.
	Quotas Quotas
	// Group is nil unless the server is a member of one.
	Group *Group
}

// A Group is the servers that do their jobs together.
type Group struct {
	// Members are each HOST:PORT, with the name that its machine gives itself. The first is the leader.
	Members []string
	// Rank is the position among them of the server that was asked.
	Rank int
}

func groupOf(message *eddypb.Group) *Group {
	if message == nil {
		return nil
	}
	group := &Group{Rank: int(message.Rank)}
	for _, member := range message.Members {
		group.Members = append(group.Members, fmt.Sprintf("%s:%d", member.Host, member.Port))
	}
	return group
}

// Info describes the server, after freeing the handles that wait for that.
func (c *Client) Info(ctx context.Context) (Info, error) {
	if _, err := c.begin(ctx); err != nil {
		return Info{}, err
	}
	if err := c.flush(ctx); err != nil {
		return Info{}, err
	}
	return c.info(ctx)
}

func (c *connection) info(ctx context.Context) (Info, error) {
	var info eddypb.ServerInfo
	if err := c.invoke(ctx, eddypb.EddyService_GetServerInfo_FullMethodName, &eddypb.GetServerInfoRequest{}, &info); err != nil {
		return Info{}, err
	}
	c.memoryLimit.Store(info.MemoryLimit)
	c.durable.Store(info.Durable)
	return Info{
		Version:     info.Version,
		Group:       groupOf(info.Group),
		IRVersion:   int(info.IrVersion),
		Device:      info.Device,
		Threads:     int(info.Threads),
		Lease:       info.Lease.AsDuration(),
		MemoryUsed:  info.MemoryUsed,
		MemoryLimit: info.MemoryLimit,
		Handles:     info.HandleCount,
		Durable:     info.Durable,
		Tenant:      info.Tenant,
		Role:        Role(info.Role),
		Quotas:      decodeQuotas(info.Quotas),
	}, nil
}

// Close frees all that the client holds, ends its calls with [ErrClosed], and stops a private server. Jobs, data sets
// and saved programs stay. Handles that cannot be freed in a few seconds are left to expire. Repeats do nothing.
func (c *Client) Close() error {
	if c == nil || c.connection == nil {
		return notMade("client")
	}
	var err error
	c.closing.Do(func() {
		close(c.closed)
		c.stopKeeper()
		c.conn.Close()
		if c.private == nil {
			return
		}
		if cause := c.private.Stop(c.private.patience); cause != nil {
			err = errorf(codes.Unavailable, "", "the private server did not stop well: %w", cause)
		}
	})
	return err
}
