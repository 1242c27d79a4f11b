package eddy_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"

	"eddy.example/eddy"
	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/tensor"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/protobuf/proto"
)

const (
	older, newer = "0.0.9", "999.0.0"
	later        = 99
)

var (
	laterDType = each(func(m *eddypb.Tensor) { m.Dtype = later })
	laterType  = each(func(m *eddypb.Type) { m.Dtype = later })
)

func says(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || strings.Count(err.Error(), part) != 1 {
			t.Errorf("got the error %v, want one that says %q once", err, part)
		}
	}
}

func blamesTheServer(t *testing.T, err error) {
	t.Helper()
	says(t, err, "version "+older, "version "+eddy.Version, "upgrade the server")
}

func blamesTheClient(t *testing.T, err error, what string) {
	t.Helper()
	fails(t, err, eddy.ErrClientTooOld)
	says(t, err, what, eddy.Version, "upgrade the client")
}

func collect[T any](sequence iter.Seq2[T, error]) (all []T, _ error) {
	for item, err := range sequence {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

func contributeInAPipeline(ctx context.Context, job *eddy.Job) error {
	pipeline := must(job.Pipeline(ctx, 1))
	must(pipeline.Contribute(ctx, batch(1)))
	return pipeline.Close(ctx)
}

// finishedJob has done its only step.
func finishedJob(ctx context.Context, client *eddy.Client, name string) *eddy.Job {
	spec := lineSpec()
	spec.Steps = 1
	job := must(client.CreateJob(ctx, name, spec))
	must(job.Contribute(ctx, batch(3)))
	must(job.Wait(ctx))
	return job
}

func TestTheClientHasTheServersVersions(t *testing.T) {
	ctx, client := start(t)
	info := must(client.Info(ctx))
	equal(t, info.Version, eddy.Version)
	equal(t, info.IRVersion, graph.IRVersion)
}

func TestWhatBothKnowWorksWhateverTheVersion(t *testing.T) {
	ctx := t.Context()
	proxy, first := startProxied(t)
	for i, version := range []string{older, newer, "", "nightly", "1." + strings.Repeat("9", 5000)} {
		inAnswers := each(func(m *eddypb.Results) {
			for _, output := range m.Outputs {
				addLaterField(output.GetTensor())
			}
		})
		proxy.play(version, each(addLaterField[*eddypb.ServerInfo]), each(addLaterField[*eddypb.Results]),
			each(addLaterField[*eddypb.Job]), inAnswers)
		client := connect(t, first.Address())
		equal(t, must(client.Info(ctx)).Version, version)
		equal(t, floats(must(must(client.LoadText(ctx, doubleText)).Run(ctx, batch(1, 2))).Outputs[0]), []float64{2, 4})
		equal(t, weight(ctx, finishedJob(ctx, client, fmt.Sprint(i))), -3)
	}
}

func TestAMissingMethodOfAnyKindIsNamed(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	program, value := must(client.LoadText(ctx, doubleText)), must(client.Put(ctx, ramp(100)))
	job := must(client.CreateJob(ctx, "job", lineSpec()))
	for method, call := range map[string]func() error{
		"SaveProgram":      func() error { return program.Save(ctx, "name") },
		"StreamRun":        func() error { return errOf(collect(program.StreamRun(ctx, batch(1)))) },
		"ExportProgram":    func() error { return errOf(program.Text(ctx)) },
		"Upload":           func() error { return errOf(client.Put(ctx, ramp(1<<19))) },
		"Download":         func() error { return errOf(value.Fetch(ctx)) },
		"WaitJob":          func() error { return errOf(job.Wait(ctx)) },
		"WatchJob":         func() error { return errOf(collect(job.Watch(ctx))) },
		"StreamContribute": func() error { return contributeInAPipeline(ctx, job) },
	} {
		proxy.playWithout(older, method)
		err := call()
		fails(t, err, eddy.ErrUnknownMethod)
		says(t, err, "no method "+method+",")
		blamesTheServer(t, err)
	}
}

func TestAMissingServiceIsExplained(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	for version, isInDoubt := range map[string]bool{older: false, eddy.Version: true, "nightly": true} {
		proxy.playWithout(version, "TrainingService")
		err := errOf(client.Jobs(ctx))
		says(t, err, version+") has no method ListJobs", "upgrade the server")
		equal(t, strings.Contains(err.Error(), "proxy"), isInDoubt)
		must(client.LoadText(ctx, doubleText))
	}
	proxy.playWithout(older, "EddyService")
	says(t, errOf(client.Programs(ctx)), "(version unknown) has no method")
	says(t, errOf(eddy.Dial(ctx, client.Address())), client.Address()+" is not an Eddy server")
}

func TestARefusalOfCompressionIsNotTakenForAMissingMethod(t *testing.T) {
	ctx, client := start(t)
	err := errOf(eddy.Dial(ctx, client.Address(), eddy.WithDialOptions(grpc.WithDefaultCallOptions(grpc.UseCompressor(gzip.Name)))))
	says(t, err, "gzip")
	equal(t, errors.Is(err, eddy.ErrUnknownMethod), false)
}

func TestAProgramThatIsTooNewGetsAHintOnlyFromAnOlderServer(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	for _, text := range []string{
		"eddy 99 { yield }",
		"eddy 1 { novel() yield }",
		"eddy 1 (%x: f8[]) { yield %x }",
		"eddy 1 (%x: f64[]) { %y = exp(%x, novel=1)  yield %y }",
		"eddy 1 (%x: f64[]) { %y = bitwise_and(%x, %x)  yield %y }",
	} {
		load := func(version string) error {
			proxy.play(version)
			return errOf(client.LoadText(ctx, text))
		}
		plain := load(eddy.Version).Error()
		equal(t, strings.Contains(plain, "older"), false)
		for _, version := range []string{eddy.Version + "-rc1", newer, "0.10.0", "", "0badc0de"} {
			equal(t, load(version).Error(), plain)
		}
		err := load(older)
		fails(t, err, eddy.ErrInvalidProgram)
		says(t, err, strings.TrimSuffix(plain, "; upgrade the server"))
		blamesTheServer(t, err)
	}
}

func TestARequestThatIsTooNewNamesBothVersions(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	program, job := must(client.LoadText(ctx, doubleText)), must(client.CreateJob(ctx, "job", lineSpec()))
	proxy.play(older,
		laterDType,
		each(addLaterField[*eddypb.SplitProgramRequest]),
		each(addLaterField[*eddypb.ContributeRequest_Batch]),
		each(func(m *eddypb.CallOptions) { m.Tier = later }),
		each(func(m *eddypb.ExportProgramRequest) { m.Format = later }),
		each(func(m *eddypb.ShareJobRequest) { m.Role = later }),
		each(func(m *eddypb.Attribute) { m.Kind = nil }))
	blamesTheServer(t, errOf(client.Put(ctx, 1)))
	blamesTheServer(t, errOf(program.Split(ctx, []string{"x"})))
	blamesTheServer(t, contributeInAPipeline(ctx, job))
	blamesTheServer(t, errOf(collect(program.StreamRun(ctx, nil, eddy.WithProfile()))))
	blamesTheServer(t, errOf(program.Text(ctx)))
	blamesTheServer(t, errOf(job.Share(ctx, "guest", eddy.RoleRun)))
	b := graph.New()
	blamesTheServer(t, errOf(client.Load(ctx, must(b.Build(b.Add(b.Input("x", tensor.F64), 1))))))
}

func TestOtherErrorsOfAnOlderServerGetNoHint(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	proxy.play(older)
	for _, err := range []error{
		errOf(client.LoadText(ctx, "eddy 1 { yield %x }")),
		errOf(client.LoadText(ctx, "eddy 1 (%x: []) { yield %x }")),
		errOf(must(client.LoadText(ctx, doubleText)).Run(ctx, nil)),
		errOf(client.Job(ctx, "there is no op ")),
	} {
		if err == nil || strings.Contains(err.Error(), "upgrade") {
			t.Errorf("got the error %v, want one without a hint", err)
		}
	}
}

func TestAValueThatIsTooNewIsRefused(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	program, x := must(client.LoadText(ctx, "eddy 1 { %y = constant(value=f64[] 1)  yield %y }")), must(client.Put(ctx, ramp(100)))
	for what, edit := range map[string]func(proto.Message){
		"the dtype 99":        laterDType,
		"the encoding":        each(func(m *eddypb.Tensor) { m.Data = nil; addLaterField(m) }),
		"the kind of a value": each(func(m *eddypb.Value) { m.Kind = nil; addLaterField(m) }),
	} {
		proxy.play(newer, edit)
		blamesTheClient(t, errOf(program.Run(ctx, nil)), what)
		blamesTheClient(t, errOf(collect(program.StreamRun(ctx, nil))), what)
	}
	proxy.play(newer, laterDType)
	blamesTheClient(t, errOf(x.Fetch(ctx)), "the dtype 99")
	proxy.play(newer, each(func(m *eddypb.Piece) { m.Kind = nil; addLaterField(m) }))
	blamesTheClient(t, errOf(x.Fetch(ctx)), "the kind of a value")
}

func TestWhatHasALaterDTypeCanBeListedAndPassedOn(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	proxy.play(newer, laterType)
	program := must(client.LoadText(ctx, doubleText))
	equal(t, must(client.Programs(ctx))[0].Inputs[0].Type.String(), "DType(99)[n]")
	equal(t, floats(must(program.Run(ctx, values{"x": must(client.Put(ctx, []float64{1}))})).Outputs[0]), []float64{2})
	blamesTheClient(t, errOf(program.Run(ctx, batch(1))), "the dtype 99")
}

func TestAStreamPassesOverLaterKindsOfEvents(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	program := must(client.LoadText(ctx, countText))
	toLaterKind := func(m *eddypb.Event) { m.Kind = nil; addLaterField(m) }
	proxy.play(newer, each(func(m *eddypb.Event) {
		if m.GetEmit() != nil {
			toLaterKind(m)
		}
	}))
	events := must(collect(program.StreamRun(ctx, values{"n": 3})))
	equal(t, len(events), 1)
	equal(t, must(eddy.Item[int64](events[0].Result.Outputs[0])), 3)
	proxy.play(newer, each(toLaterKind))
	blamesTheClient(t, errOf(collect(program.StreamRun(ctx, values{"n": 3}))), "the event with which a stream ended")
}

func TestAWatchGoesOnPastLaterKindsOfEvents(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	job := finishedJob(ctx, client, "job")
	var want []eddy.JobEvent
	for _, event := range must(collect(job.Watch(ctx))) {
		want = append(want, eddy.JobEvent{Cursor: event.Cursor, Time: event.Time, Step: event.Step})
	}
	proxy.play(newer, each(func(m *eddypb.JobEvent) { m.Kind = nil; addLaterField(m) }))
	equal(t, must(collect(job.Watch(ctx))), want)
}

func TestALaterJobStateIsListedButNotTakenForAnEnd(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	job := finishedJob(ctx, client, "job")
	proxy.play(newer, each(func(m *eddypb.Job) { m.State = later }))
	state := must(client.Jobs(ctx))[0].State
	equal(t, state.String(), "JobState(99)")
	equal(t, state.IsKnown(), false)
	equal(t, must(job.WaitStep(ctx, 1)).Step, 1)
	blamesTheClient(t, errOf(job.WaitStep(ctx, 2)), `the state of the job "job"`)
	blamesTheClient(t, errOf(job.Wait(ctx)), `the state of the job "job"`)
}

func TestLaterRolesKeepTheirNumbers(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	proxy.play(newer,
		each(func(m *eddypb.ServerInfo) { m.Role = later }),
		each(func(m *eddypb.SavedValue) { m.Role = later }),
		each(func(m *eddypb.Job) { m.SharedWith = map[string]eddypb.Role{"guest": later} }))
	equal(t, must(client.Info(ctx)).Role.String(), "Role(99)")
	equal(t, must(must(client.CreateJob(ctx, "job", lineSpec())).Status(ctx)).SharedWith["guest"], later)
	split := must(must(client.LoadText(ctx, squaresText)).Split(ctx, []string{"x"}))
	equal(t, must(split.SavedValues(ctx))[0].Origin, later)
}

func TestALaterKindOfAnswerEndsAPipeline(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	proxy.play(newer, each(func(m *eddypb.ContributeResponse) { m.Outcome = nil; addLaterField(m) }))
	blamesTheClient(t, contributeInAPipeline(ctx, must(client.CreateJob(ctx, "job", lineSpec()))), "the outcome of a contribution")
}

func TestALaterProgramIsPassedOnUnlessItCannotBeRead(t *testing.T) {
	ctx := t.Context()
	proxy, client := startProxied(t)
	loaded := must(client.LoadText(ctx, doubleText))
	export := func(edit func(*eddypb.Program)) (*graph.Program, error) {
		proxy.play(newer, each(func(m *eddypb.ExportProgramResponse) {
			program := &eddypb.Program{}
			must(0, proto.Unmarshal(m.GetData(), program))
			program.IrVersion = later
			edit(program)
			m.Chunk = &eddypb.ExportProgramResponse_Data{Data: must(proto.Marshal(program))}
		}))
		return loaded.Export(ctx)
	}
	exported := must(export(addLaterField))
	proxy.play(newer, each(func(m *eddypb.Program) {
		equal(t, m.IrVersion, later)
		equal(t, len(m.ProtoReflect().GetUnknown()) > 0, true)
		m.IrVersion = 1
		m.ProtoReflect().SetUnknown(nil)
	}))
	equal(t, floats(must(must(client.Load(ctx, exported)).Run(ctx, batch(1))).Outputs[0]), []float64{2})
	blamesTheClient(t, errOf(export(func(m *eddypb.Program) { m.Regions = nil })), "IR version 99")
	proxy.play(newer, each(func(m *eddypb.ExportProgramResponse) { m.Chunk = nil; addLaterField(m) }))
	blamesTheClient(t, errOf(loaded.Text(ctx)), "the form of an exported program")
}
