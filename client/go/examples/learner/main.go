// Learner is an HTTP service that scores short texts while it learns from them. Its model is a job on an Eddy server, so
// any number of copies of the service can share it.
//
//	go run ./examples/learner
//	curl localhost:8080/learn -d '{"text": "cheap pills", "label": true}'
//	curl localhost:8080/score -d '{"text": "cheap flights"}'
//
// Both answer with the probability of the label true, and the step of the weights that gave it. For /learn that is from
// before the text was learnt.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"eddy.example/eddy"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "where to serve HTTP")
	address := flag.String("eddy", "", "the server's HOST:PORT; by default a private one")
	name := flag.String("job", "learner", "the name of the job")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := serve(ctx, *listen, *address, *name); err != nil {
		log.Fatal(err)
	}
}

func connect(ctx context.Context, address string) (*eddy.Client, error) {
	if address == "" {
		return eddy.Start(ctx, eddy.ServerConfig{})
	}
	return eddy.Dial(ctx, address)
}

func serve(ctx context.Context, listen, address, name string) error {
	client, err := connect(ctx, address)
	if err != nil {
		return err
	}
	defer client.Close()
	m, err := openModel(ctx, client, name)
	if err != nil {
		return err
	}
	server := &http.Server{Addr: listen, Handler: handler(m), ReadTimeout: patience}
	drained := make(chan error, 1)
	context.AfterFunc(ctx, func() { drained <- server.Shutdown(context.Background()) })
	log.Printf("serving on %s", listen)
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-drained
}

const patience = 10 * time.Second
