package eddy

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"eddy.example/eddy/internal/process"
	"google.golang.org/grpc/codes"
)

// A ServerConfig has the settings of a private server. A field that is zero has eddyd's default.
type ServerConfig struct {
	// Path is that of the program, by default the eddyd on PATH.
	Path string
	// Threads is how many cores it computes on.
	Threads int
	// Device is "auto", "cpu", "cuda" or "cuda:N".
	Device string
	// MemoryLimit is the most bytes that it may hold.
	MemoryLimit int64
	// StateDir is the folder in which jobs, data sets and saved programs outlast it. [Client.Close] then waits for the
	// jobs' last checkpoints.
	StateDir string
	// Flags are any others, such as "--lease=1m". They override the client's own.
	Flags []string
}

func (config ServerConfig) flags() []string {
	flags := []string{"--listen=private", "--log_calls=none"}
	add := func(name string, value any, isSet bool) {
		if isSet {
			flags = append(flags, fmt.Sprintf("--%s=%v", name, value))
		}
	}
	add("threads", config.Threads, config.Threads != 0)
	add("device", config.Device, config.Device != "")
	add("memory_limit", config.MemoryLimit, config.MemoryLimit != 0)
	add("state_dir", config.StateDir, config.StateDir != "")
	return append(flags, config.Flags...)
}

type privateServer struct {
	*process.Server
	// How long it may take to stop.
	patience time.Duration
}

// Start runs a private eddyd, on a Unix socket that only this user can reach, and connects to it. The server ends when
// the client is closed, or this process ends. The context covers only the start.
func Start(ctx context.Context, config ServerConfig, options ...Option) (*Client, error) {
	if err := checkContext(ctx); err != nil {
		return nil, err
	}
	started, err := process.Start(ctx, cmp.Or(config.Path, "eddyd"), config.flags()...)
	if err != nil && ctx.Err() != nil {
		return nil, contextError(ctx)
	} else if err != nil {
		return nil, errorf(codes.Unavailable, "", "cannot start a private server: %w", err)
	}
	server := &privateServer{started, 10 * time.Second}
	client, err := dial(ctx, server.Address, server, apply(options))
	if err != nil {
		server.Stop(server.patience)
		return nil, err
	}
	if client.durable.Load() {
		server.patience = 10 * time.Minute
	}
	return client, nil
}
