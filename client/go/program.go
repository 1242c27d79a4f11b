package eddy

import (
	"context"
	"fmt"
	"iter"
	"maps"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/internal/wire"
	"eddy.example/eddy/tensor"
	"google.golang.org/grpc/codes"
)

// A Port is a name and its type: an input, an output, a parameter or a column.
type Port struct {
	Name string
	Type tensor.Type
}

func decodePorts(messages []*eddypb.NamedType) []Port {
	ports := make([]Port, len(messages))
	for i, message := range messages {
		ports[i] = Port{message.GetName(), wire.DecodeType(message.GetType())}
	}
	return ports
}

func typesByName(messages []*eddypb.NamedType) map[string]tensor.Type {
	types := make(map[string]tensor.Type, len(messages))
	for _, port := range decodePorts(messages) {
		types[port.Name] = port.Type
	}
	return types
}

// A signature is the client's own copy of a program's types, which never changes.
type signature struct {
	inputs  map[string]tensor.Type
	outputs []Port
}

// A Program is one that the server has verified and planned.
type Program struct {
	// Label is what [WithLabel] gave it.
	Label string
	// Inputs includes the parameters. The types of Outputs are as the server inferred them.
	Inputs, Outputs []Port
	// Parameters names the inputs that were bound at load.
	Parameters []string
	// Ops is how many it has.
	Ops int64

	lease     *lease
	signature *signature
}

func (p *Program) held() *lease {
	if p == nil {
		return nil
	}
	return p.lease
}

func (c *connection) newProgram(message *eddypb.LoadedProgram, owned bool) (*Program, error) {
	l, err := c.lease(message.GetHandle(), owned)
	if err != nil {
		return nil, err
	}
	return &Program{
		Label:      message.DisplayName,
		Inputs:     decodePorts(message.Inputs),
		Outputs:    decodePorts(message.Outputs),
		Parameters: message.ParameterNames,
		Ops:        message.OpCount,
		lease:      l,
		signature:  &signature{typesByName(message.Inputs), decodePorts(message.Outputs)},
	}, nil
}

// A LoadOption is a setting of [Client.Load] or [Client.LoadText].
type LoadOption func(*loadOptions)

type loadOptions struct {
	label      string
	parameters map[string]any
}

// WithLabel gives a program a name for people.
func WithLabel(label string) LoadOption { return func(o *loadOptions) { o.label = label } }

// WithParameters binds values to inputs, beside and over the program's own Parameters. They apply to every call that
// does not supply those inputs itself.
func WithParameters(values map[string]any) LoadOption {
	return func(o *loadOptions) { o.parameters = merge(o.parameters, values) }
}

// merge returns a new map, in which over wins.
func merge[V any](under map[string]V, over map[string]any) map[string]any {
	all := make(map[string]any, len(under)+len(over))
	for name, value := range under {
		all[name] = value
	}
	maps.Copy(all, over)
	return all
}

// Load has the server verify and plan a program, and binds its parameters.
func (c *Client) Load(ctx context.Context, program *graph.Program, options ...LoadOption) (*Program, error) {
	k, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	types, err := inputTypes(program, "the program")
	if err != nil {
		return nil, err
	}
	o := apply(options)
	o.parameters = merge(program.Parameters, o.parameters)
	return k.load(&eddypb.LoadProgramRequest{Source: &eddypb.LoadProgramRequest_Program{Program: program.Proto}}, types, o)
}

// LoadText is [Client.Load] for a program in the text form. The client does not know the types of its parameters, so
// one that is an array must come from [Client.PutList].
func (c *Client) LoadText(ctx context.Context, text string, options ...LoadOption) (*Program, error) {
	k, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	return k.load(&eddypb.LoadProgramRequest{Source: &eddypb.LoadProgramRequest_Text{Text: text}}, nil, apply(options))
}

func (k *call) load(request *eddypb.LoadProgramRequest, types map[string]tensor.Type, o loadOptions) (*Program, error) {
	defer k.end()
	var err error
	if request.Parameters, err = k.writeAll(o.parameters, types, "the parameter"); err != nil {
		return nil, err
	}
	request.DisplayName, request.RequestId = o.label, newRequestID()
	var loaded eddypb.LoadedProgram
	if err := k.submit(eddypb.EddyService_LoadProgram_FullMethodName, request, &request.Release, &loaded); err != nil {
		return nil, err
	}
	return k.newProgram(&loaded, true)
}

func inputTypes(program *graph.Program, what string) (map[string]tensor.Type, error) {
	if program == nil || program.Proto == nil {
		return nil, invalidf("%s is nil or empty", what)
	}
	if err := checkSignature(program.Proto, what); err != nil {
		return nil, err
	}
	regions, names := program.Proto.Regions, program.Proto.InputNames
	types := make(map[string]tensor.Type, len(names))
	for i, name := range names {
		types[name] = wire.DecodeType(regions[0].Arguments[i].GetType())
	}
	return types, nil
}

// checkSignature admits a later version of the IR, since the client reads only the signature and passes the rest on.
func checkSignature(program *eddypb.Program, what string) error {
	if len(program.Regions) > 0 && len(program.Regions[0].GetArguments()) == len(program.InputNames) {
		return nil
	}
	if program.IrVersion > graph.IRVersion {
		return clientTooOld(fmt.Sprintf("IR version %d", program.IrVersion))
	}
	return errorf(codes.InvalidArgument, "INVALID_PROGRAM", "%s needs a body, and one name for each input", what)
}

// Programs returns the tenant's loaded programs, oldest first. Those that another of its clients loaded are kept
// alive like any other, but only [Program.Delete] frees them.
func (c *Client) Programs(ctx context.Context) ([]*Program, error) {
	if _, err := c.begin(ctx); err != nil {
		return nil, err
	}
	if err := c.flush(ctx); err != nil {
		return nil, err
	}
	var programs []*Program
	request := &eddypb.ListProgramsRequest{}
	err := eachPage(&request.PageToken, func() (string, error) {
		var page eddypb.ListProgramsResponse
		if err := c.invoke(ctx, eddypb.EddyService_ListPrograms_FullMethodName, request, &page); err != nil {
			return "", err
		}
		for _, message := range page.Programs {
			program, err := c.newProgram(message, false)
			if err != nil {
				return "", err
			}
			programs = append(programs, program)
		}
		return page.NextPageToken, nil
	})
	if err != nil {
		return nil, err
	}
	return programs, nil
}

// Run executes the program, and discards its emits. It needs a value for each input that is not a parameter.
func (p *Program) Run(ctx context.Context, inputs map[string]any, options ...CallOption) (*Result, error) {
	return execute(p.run(ctx, inputs, options))
}

// StreamRun is [Program.Run] with each emit as it happens. See [Event].
func (p *Program) StreamRun(ctx context.Context, inputs map[string]any, options ...CallOption) iter.Seq2[Event, error] {
	return stream(p.run(ctx, inputs, options))
}

func (p *Program) run(ctx context.Context, inputs map[string]any, options []CallOption) preparation {
	return func(e *execution) (err error) {
		if e.call, err = p.held().begin(ctx, "program"); err != nil {
			return err
		}
		o := apply(options)
		if err := checkApplies("Run", o.given, "WithTier", "WithProfile", "CheckNumerics", "WithWeights"); err != nil {
			return err
		}
		e.unaryMethod, e.streamMethod = eddypb.EddyService_Run_FullMethodName, eddypb.EddyService_StreamRun_FullMethodName
		values, weights, err := e.writeInputs(inputs, p.signature, &o)
		e.request = &eddypb.RunRequest{Program: p.lease.handle, Inputs: values, Options: e.options, Weights: weights}
		return err
	}
}

// Release frees a program that this client loaded or opened. Calls under way finish, and its splits stay usable.
// Repeats do nothing.
func (p *Program) Release(ctx context.Context) error { return p.held().release(ctx, "program") }

// Delete is [Program.Release], whichever client loaded the program. It fails if that is gone already.
func (p *Program) Delete(ctx context.Context) error {
	k, err := p.held().begin(ctx, "program")
	if err != nil {
		return err
	}
	defer k.end()
	request := &eddypb.DeleteProgramRequest{Program: p.lease.handle, RequestId: newRequestID()}
	if err := k.invoke(ctx, eddypb.EddyService_DeleteProgram_FullMethodName, request, &eddypb.DeleteProgramResponse{}); err != nil {
		return err
	}
	p.lease.forget()
	return nil
}
