package eddy

import (
	"context"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/internal/wire"
	"google.golang.org/protobuf/proto"
)

// Export returns the program, without the values of its parameters.
func (p *Program) Export(ctx context.Context) (*graph.Program, error) {
	return exportProgram(ctx, p.held(), "program", wholeProgram)
}

// Text returns the program's text form, which [Client.LoadText] takes.
func (p *Program) Text(ctx context.Context) (string, error) {
	text, err := export(ctx, p.held(), "program", wholeProgram, eddypb.ExportProgramRequest_FORMAT_TEXT)
	return string(text), err
}

// ExportForward returns the forward half. It takes the original's inputs and parameters, and gives its outputs followed
// by the middles.
func (s *Split) ExportForward(ctx context.Context) (*graph.Program, error) {
	return exportProgram(ctx, s.held(), "split", func(handle string) *eddypb.ExportProgramRequest {
		return &eddypb.ExportProgramRequest{Source: &eddypb.ExportProgramRequest_ForwardOf{ForwardOf: handle}}
	})
}

// ExportBackward returns the backward half. It takes the saved values and all the cotangents, and gives a gradient for
// each of Wrt, and then the indices of each of Sparse.
func (s *Split) ExportBackward(ctx context.Context) (*graph.Program, error) {
	return exportProgram(ctx, s.held(), "split", func(handle string) *eddypb.ExportProgramRequest {
		return &eddypb.ExportProgramRequest{Source: &eddypb.ExportProgramRequest_BackwardOf{BackwardOf: handle}}
	})
}

type exportSource func(handle string) *eddypb.ExportProgramRequest

func wholeProgram(handle string) *eddypb.ExportProgramRequest {
	return &eddypb.ExportProgramRequest{Source: &eddypb.ExportProgramRequest_Program{Program: handle}}
}

func exportProgram(ctx context.Context, l *lease, what string, source exportSource) (*graph.Program, error) {
	data, err := export(ctx, l, what, source, eddypb.ExportProgramRequest_FORMAT_PROTOBUF)
	if err != nil {
		return nil, err
	}
	message := &eddypb.Program{}
	if err := proto.Unmarshal(data, message); err != nil {
		return nil, malformedf("%v", err)
	}
	if err := checkSignature(message, "the exported program"); err != nil {
		return nil, err
	}
	return &graph.Program{Proto: message}, nil
}

func export(
	ctx context.Context, l *lease, what string, source exportSource, format eddypb.ExportProgramRequest_Format,
) ([]byte, error) {
	k, err := l.begin(ctx, what)
	if err != nil {
		return nil, err
	}
	defer k.end()
	request := source(l.handle)
	request.Format = format
	var data []byte
	add := func(chunk *eddypb.ExportProgramResponse) error {
		if chunk.GetChunk() == nil {
			if err := wire.RequireKnown(chunk, "the form of an exported program"); err != nil {
				return unreadable(err)
			}
		}
		data = append(append(data, chunk.GetText()...), chunk.GetData()...)
		return nil
	}
	err = k.retry(ctx, eddypb.EddyService_ExportProgram_FullMethodName, func() error {
		data = nil
		return receive(ctx, k.connection, eddypb.EddyService_ExportProgram_FullMethodName, request, add)
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}
