// Bench holds the client's overhead against bare gRPC: a trivial run against a health check on the same server, and
// transfers against a byte stream. Each pair takes turns, so that both see the same load. It starts the eddyd on PATH,
// and exits with status 1 if a target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"time"

	"eddy.example/eddy"
	"eddy.example/eddy/internal/process"
	"eddy.example/eddy/internal/transfer"
	"eddy.example/eddy/tensor"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
)

const (
	mostOverhead    = 1.5
	leastThroughput = 0.8
)

var (
	calls     = flag.Int("calls", 10000, "how many trivial runs to time")
	mebibytes = flag.Int("mib", 256, "the size of the tensor, in MiB")
	transfers = flag.Int("transfers", 9, "how often to move it each way")
	// The bare server is this program, started as an eddyd is.
	isBare = flag.Bool("bare_server", false, "serve the bare stream instead")
	_      = flag.String("listen", "", "ignored")
	_      = flag.Bool("exit_on_stdin_close", false, "ignored")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if min(*calls, *mebibytes, *transfers) < 1 {
		log.Fatal("-calls, -mib and -transfers must be at least 1")
	}
	run := measure
	if *isBare {
		run = func() error { return serveBare(*mebibytes << 20) }
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func measure() error {
	ctx := context.Background()
	// The bare stream uses TCP, so this must too.
	client, err := eddy.Start(ctx, eddy.ServerConfig{Device: "cpu", Flags: []string{"--listen=127.0.0.1:0"}})
	if err != nil {
		return err
	}
	defer client.Close()
	fmt.Printf("%s, %d cores. Each figure is a median.\n%s\n\n", runtime.Version(), runtime.NumCPU(), bareMethod)
	callsHold, err := measureCalls(ctx, client)
	if err != nil {
		return err
	}
	transfersHold, err := measureTransfers(ctx, client)
	if err == nil && !(callsHold && transfersHold) {
		err = errors.New("a target is missed")
	}
	return err
}

func dial(address string) (*grpc.ClientConn, error) {
	return grpc.NewClient(address, append(transfer.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
}

func measureCalls(ctx context.Context, client *eddy.Client) (holds bool, err error) {
	program, err := client.LoadText(ctx, "eddy 1 (%x: f32[]) { %y = add(%x, %x)  yield %y }")
	if err != nil {
		return false, err
	}
	conn, err := dial(client.Address())
	if err != nil {
		return false, err
	}
	defer conn.Close()
	health := grpc_health_v1.NewHealthClient(conn)
	run := func() error {
		_, err := program.Run(ctx, map[string]any{"x": 1.5})
		return err
	}
	check := func() error {
		_, err := health.Check(ctx, &grpc_health_v1.HealthCheckRequest{})
		return err
	}
	ours, bare, err := takeTurns(*calls, nil, run, check)
	if err != nil {
		return false, err
	}
	ratio := ours / bare
	const line = "Trivial run  %6.1f µs    health check %6.1f µs    %.2f times (under %.1f: %s)\n"
	fmt.Printf(line, 1e6*ours, 1e6*bare, ratio, mostOverhead, verdict(ratio < mostOverhead))
	return ratio < mostOverhead, nil
}

func measureTransfers(ctx context.Context, client *eddy.Client) (hold bool, err error) {
	self, err := os.Executable()
	if err != nil {
		return false, err
	}
	server, err := process.Start(ctx, self, "-bare_server", fmt.Sprint("-mib=", *mebibytes))
	if err != nil {
		return false, err
	}
	defer server.Kill()
	conn, err := dial(server.Address)
	if err != nil {
		return false, err
	}
	defer conn.Close()

	value := tensor.Vector(make([]float32, *mebibytes<<18))
	for i := range value.Data {
		value.Data[i] = float32(i)
	}
	data, _ := value.Bytes()
	var resident *eddy.Resident
	release := func() error {
		if resident == nil {
			return nil
		}
		return resident.Release(ctx)
	}
	put := func() (err error) {
		resident, err = client.Put(ctx, value)
		return err
	}
	fetch := func() error {
		_, err := resident.Fetch(ctx)
		return err
	}
	collect := func() error {
		runtime.GC()
		return nil
	}
	report := func(name string, ours, bare float64) bool {
		const line = "%-11s  %6.2f GB/s  bare stream  %6.2f GB/s  %3.0f%%       (at least %.0f%%: %s)\n"
		gigabytes, share := float64(len(data))/1e9, bare/ours
		fmt.Printf(line, name, gigabytes/ours, gigabytes/bare, 100*share, 100*leastThroughput, verdict(share >= leastThroughput))
		return share >= leastThroughput
	}

	ours, bare, err := takeTurns(*transfers, release, put, func() error { return bareUpload(ctx, conn, data) })
	if err != nil {
		return false, err
	}
	uploadHolds := report("Upload", ours, bare)
	if err := put(); err != nil {
		return false, err
	}
	ours, bare, err = takeTurns(*transfers, collect, fetch, func() error { return bareDownload(ctx, conn, len(data)) })
	if err != nil {
		return false, err
	}
	return report("Download", ours, bare) && uploadHolds, nil
}

// takeTurns returns the median seconds of each of two actions, after a warm-up. It calls prepare, unless that is nil,
// before each, and does not time that.
func takeTurns(turns int, prepare, ours, bare func() error) (oursSeconds, bareSeconds float64, err error) {
	var seconds [2][]float64
	for turn := -1 - turns/10; turn < turns; turn++ {
		for side, action := range []func() error{ours, bare} {
			if prepare != nil {
				if err := prepare(); err != nil {
					return 0, 0, err
				}
			}
			start := time.Now()
			if err := action(); err != nil {
				return 0, 0, err
			}
			if turn >= 0 {
				seconds[side] = append(seconds[side], time.Since(start).Seconds())
			}
		}
	}
	return median(seconds[0]), median(seconds[1]), nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func verdict(holds bool) string {
	if holds {
		return "pass"
	}
	return "FAIL"
}
