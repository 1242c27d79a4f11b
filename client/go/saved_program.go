package eddy

import (
	"context"
	"time"

	"eddy.example/eddy/eddypb"
)

// A SavedProgram describes what [Program.Save] has kept.
type SavedProgram struct {
	Name  string
	Saved time.Time
}

// A SaveOption is a setting of [Program.Save].
type SaveOption func(*saveOptions)

type saveOptions struct{ overwrite bool }

// Overwrite replaces a saved program of the same name, which is otherwise [ErrNameTaken].
func Overwrite() SaveOption { return func(o *saveOptions) { o.overwrite = true } }

// Save keeps the program and its parameters under a name, for clients in any language. With a state folder, they
// outlast the server.
func (p *Program) Save(ctx context.Context, name string, options ...SaveOption) error {
	k, err := p.held().begin(ctx, "program")
	if err != nil {
		return err
	}
	defer k.end()
	request := &eddypb.SaveProgramRequest{
		Program: p.lease.handle, Name: name, Overwrite: apply(options).overwrite, RequestId: newRequestID(),
	}
	return k.invoke(ctx, eddypb.EddyService_SaveProgram_FullMethodName, request, &eddypb.SavedProgram{})
}

// OpenProgram returns the program that is saved under a name, with its parameters.
func (c *Client) OpenProgram(ctx context.Context, name string) (*Program, error) {
	if _, err := c.begin(ctx); err != nil {
		return nil, err
	}
	request := &eddypb.OpenSavedProgramRequest{Name: name, RequestId: newRequestID()}
	var opened eddypb.LoadedProgram
	if err := c.invoke(ctx, eddypb.EddyService_OpenSavedProgram_FullMethodName, request, &opened); err != nil {
		return nil, err
	}
	return c.newProgram(&opened, true)
}

// SavedPrograms lists the tenant's saved programs, by name.
func (c *Client) SavedPrograms(ctx context.Context) ([]SavedProgram, error) {
	if _, err := c.begin(ctx); err != nil {
		return nil, err
	}
	var all []SavedProgram
	request := &eddypb.ListSavedProgramsRequest{}
	err := eachPage(&request.PageToken, func() (string, error) {
		var page eddypb.ListSavedProgramsResponse
		err := c.invoke(ctx, eddypb.EddyService_ListSavedPrograms_FullMethodName, request, &page)
		for _, message := range page.Programs {
			all = append(all, SavedProgram{message.GetName(), message.GetSaveTime().AsTime()})
		}
		return page.NextPageToken, err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// DeleteSavedProgram frees a name. What was opened from it stays usable.
func (c *Client) DeleteSavedProgram(ctx context.Context, name string) error {
	if _, err := c.begin(ctx); err != nil {
		return err
	}
	request := &eddypb.DeleteSavedProgramRequest{Name: name, RequestId: newRequestID()}
	return c.invoke(ctx, eddypb.EddyService_DeleteSavedProgram_FullMethodName, request, &eddypb.DeleteSavedProgramResponse{})
}
