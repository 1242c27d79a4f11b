// Package eddytest starts real servers for tests.
package eddytest

import (
	"context"
	"slices"
	"testing"
	"time"

	"eddy.example/eddy/internal/process"
)

const patience = time.Minute

// A Server is an eddyd that ends with its test. Its methods are for the test's own goroutine.
type Server struct {
	// Address is its HOST:PORT on loopback, which a restart keeps.
	Address string

	t       testing.TB
	flags   []string
	process *process.Server
}

// Start runs the eddyd on PATH with these flags, or fails the test.
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	s := &Server{t: t, flags: slices.Clone(flags)}
	s.start(flags)
	t.Cleanup(func() {
		s.Kill()
		if log := s.process.Log(); t.Failed() && log != "" {
			t.Logf("the log of eddyd ends:\n%s", log)
		}
	})
	return s
}

func (s *Server) start(flags []string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	started, err := process.Start(ctx, "eddyd", flags...)
	if err != nil {
		s.t.Fatalf("cannot start eddyd: %v", err)
	}
	s.process, s.Address = started, started.Address
}

// Kill ends the server as a crash would.
func (s *Server) Kill() { s.process.Kill() }

// Stop ends the server in good order, so that it saves its jobs.
func (s *Server) Stop() {
	s.t.Helper()
	if err := s.process.Stop(patience); err != nil {
		s.t.Fatal(err)
	}
}

// Restart kills the server if it still runs, and starts another with its flags and its address.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.start(append(slices.Clone(s.flags), "--listen="+s.Address))
}
