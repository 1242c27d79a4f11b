package eddy

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"strings"
	"time"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/transfer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

// An Option is a setting of [Dial] or [Start].
type Option func(*dialOptions)

type dialOptions struct {
	tls            *tls.Config
	token          string
	plaintextToken bool
	grpc           []grpc.DialOption
	retry          RetryPolicy
}

// WithTLS encrypts the connection. With a nil config, it trusts the system's authorities. The config's
// Certificates are for a server that asks for one.
func WithTLS(config *tls.Config) Option {
	if config == nil {
		config = &tls.Config{}
	}
	return func(o *dialOptions) { o.tls = config }
}

// WithToken sends a bearer token with every call. It names the caller's tenant and role; a server without tenants
// ignores it. Without [WithTLS] or [AllowPlaintextToken], the server must be on loopback or a Unix socket.
func WithToken(token string) Option { return func(o *dialOptions) { o.token = token } }

// AllowPlaintextToken lets the token cross a network unencrypted, where whoever listens can take it.
func AllowPlaintextToken() Option { return func(o *dialOptions) { o.plaintextToken = true } }

// WithDialOptions adds gRPC's own options, such as interceptors. They override the client's.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(o *dialOptions) { o.grpc = append(o.grpc, options...) }
}

// WithRetry sets how calls are repeated while the server is unavailable.
func WithRetry(policy RetryPolicy) Option { return func(o *dialOptions) { o.retry = policy } }

// apply returns the settings that some options make. It passes over those that are nil.
func apply[Settings any, O ~func(*Settings)](options []O) Settings {
	if len(options) == 0 {
		var none Settings
		return none
	}
	settings := new(Settings)
	for _, option := range options {
		if option != nil {
			option(settings)
		}
	}
	return *settings
}

// Dial connects to the server at HOST:PORT, unix:PATH or any other target of gRPC's, and waits for its first answer.
// The context covers only that. The caller must close the client.
func Dial(ctx context.Context, address string, options ...Option) (*Client, error) {
	return dial(ctx, address, nil, apply(options))
}

func dial(ctx context.Context, address string, private *privateServer, o dialOptions) (*Client, error) {
	if address == "" {
		return nil, invalidf("the address is empty; Start gives a private server")
	}
	policy, err := o.retry.withDefaults()
	if err != nil {
		return nil, err
	}
	settings, err := o.forGRPC(address)
	if err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient(address, settings...)
	if err != nil {
		return nil, invalidf("cannot dial %q: %w", address, err)
	}
	c := &connection{
		address: address,
		conn:    conn,
		service: eddypb.NewEddyServiceClient(conn),
		private: private,
		policy:  policy,
		closed:  make(chan struct{}),
		opened:  time.Now(),
		keeper:  keeper{held: map[string]*holding{}, flushing: make(chan struct{}, 1)},
	}
	client := &Client{c}
	info, err := client.Info(ctx)
	if err != nil {
		conn.Close()
		return nil, err
	}
	c.startKeeper(info.Lease)
	return client, nil
}

func (o dialOptions) forGRPC(address string) ([]grpc.DialOption, error) {
	// By default gRPC waits up to two minutes between tries to connect, and would miss a server that has come back.
	reconnect := backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}
	security := insecure.NewCredentials()
	if o.tls != nil {
		security = credentials.NewTLS(o.tls)
	}
	settings := append(transfer.DialOptions(),
		grpc.WithTransportCredentials(security),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second}),
		grpc.WithDisableServiceConfig(),
	)
	if isLocal(address) {
		settings = append(settings, grpc.WithNoProxy())
	} else {
		// Without pings, a call to a machine that has lost its power would wait for ever.
		settings = append(settings, grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Minute, Timeout: time.Minute}))
	}
	if o.token != "" {
		if strings.ContainsFunc(o.token, func(r rune) bool { return r < ' ' || r > '~' }) {
			return nil, invalidf("a token must be printable ASCII; does it end in a newline?")
		}
		needsTLS := !o.plaintextToken && !isLocal(address)
		if needsTLS && o.tls == nil {
			return nil, invalidf("the token would travel to %s unencrypted; use WithTLS, or AllowPlaintextToken", address)
		}
		header := map[string]string{"authorization": "Bearer " + o.token}
		settings = append(settings, grpc.WithPerRPCCredentials(bearer{header, needsTLS}))
	}
	for _, option := range o.grpc {
		if option != nil {
			settings = append(settings, option)
		}
	}
	return settings, nil
}

// isLocal reports whether an address is on this machine, whatever a name server may say.
func isLocal(address string) bool {
	if scheme, rest, _ := strings.Cut(address, ":"); scheme == "unix" || scheme == "unix-abstract" {
		return rest != ""
	}
	for _, scheme := range []string{"dns:///", "passthrough:///"} {
		if rest, ok := strings.CutPrefix(address, scheme); ok {
			address = rest
			break
		}
	}
	host, _, err := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return err == nil && (host == "localhost" || ip.IsLoopback())
}

type bearer struct {
	header   map[string]string
	needsTLS bool
}

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b.header, nil
}

func (b bearer) RequireTransportSecurity() bool { return b.needsTLS }
