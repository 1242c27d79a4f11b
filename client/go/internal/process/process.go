// Package process runs an eddyd that ends when this process does, however that happens, because its input closes.
package process

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// A Server is a child process that has begun to listen. It is safe for concurrent use.
type Server struct {
	Address string

	command *exec.Cmd
	input   io.Closer
	log     tail
	exited  chan struct{}
}

// Start runs the program at path, on a free port of loopback unless the flags name an address. The context covers only
// the start.
func Start(ctx context.Context, path string, flags ...string) (*Server, error) {
	command := exec.Command(path, append([]string{"--listen=127.0.0.1:0", "--exit_on_stdin_close"}, flags...)...)
	s := &Server{command: command, exited: make(chan struct{})}
	output, outputEnd := io.Pipe()
	command.Stdout, command.Stderr, command.WaitDelay = outputEnd, &s.log, time.Second
	detach(command)
	var err error
	if s.input, err = command.StdinPipe(); err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	var greeting string
	greeted := make(chan struct{})
	go func() {
		line, _ := bufio.NewReader(output).ReadString('\n')
		greeting = strings.TrimSpace(line)
		if address, ok := strings.CutPrefix(greeting, "listening on "); ok {
			s.Address = address
		}
		close(greeted)
		io.Copy(io.Discard, output)
	}()
	go func() {
		command.Wait() // ProcessState has the outcome.
		outputEnd.Close()
		<-greeted
		if !command.ProcessState.Success() {
			removeSocket(s.Address)
		}
		close(s.exited)
	}()

	select {
	case <-ctx.Done():
		s.Kill()
		return nil, ctx.Err()
	case <-greeted:
		if s.Address != "" {
			return s, nil
		}
		s.Kill()
		if greeting != "" {
			return nil, fmt.Errorf("it printed %q, and not its address", greeting)
		}
		return nil, s.Err()
	}
}

// removeSocket removes what a private server leaves if it is killed: its socket, and the folder that it made for that.
func removeSocket(address string) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok && os.Remove(path) == nil {
		os.Remove(filepath.Dir(path))
	}
}

// Err returns nil while the server runs, and then how it ended, with the end of its log.
func (s *Server) Err() error {
	select {
	case <-s.exited:
		return errors.New(strings.TrimSpace(fmt.Sprintf("eddyd has ended (%v)\n%s", s.command.ProcessState, s.Log())))
	default:
		return nil
	}
}

// Log returns the end of what the server has written to its standard error.
func (s *Server) Log() string { return s.log.String() }

// Stop asks the server to end, and kills it if it takes too long. It returns an error unless the server ended well.
func (s *Server) Stop(patience time.Duration) error {
	s.input.Close()
	select {
	case <-s.exited:
	case <-time.After(patience):
		s.Kill()
	}
	if s.command.ProcessState.Success() {
		return nil
	}
	return s.Err()
}

// Kill ends the server as a crash would, and waits for that.
func (s *Server) Kill() {
	s.command.Process.Kill()
	<-s.exited
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const most = 4000
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-most):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.ToValidUTF8(string(t.text), "?")
}
