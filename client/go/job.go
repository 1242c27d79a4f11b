package eddy

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/tensor"
	"google.golang.org/grpc/codes"
)

// A Job is a program, its parameters and an optimiser, which last on the server until they are deleted. To run a program
// on its weights, use [WithWeights].
//
// A Job value also stands for one worker, and remembers the last contribution that it made [WithRequestID]. If a crash
// undoes that one, its next such contribution, Step or Checkpoint fails, once, with [ErrContributionsLost], and
// [Job.LastContribution] tells where to go on. So workers that recover on their own each need a value from [Client.Job].
type Job struct {
	// Name belongs to the caller's tenant, or is "@OWNER/NAME" for a job that another has shared.
	Name string

	link *jobLink
}

// A jobLink is what the client remembers about a job.
type jobLink struct {
	conn *connection
	name string
	// It is nil if the server could not read the job when it was last asked.
	definition atomic.Pointer[definition]
	// Of the contributions whose ids are the worker's own.
	trail trail
}

type definition struct {
	message            *eddypb.Job_Definition
	inputs, parameters map[string]tensor.Type
}

func (c *connection) newJob(name string, message *eddypb.Job) *Job {
	link := &jobLink{conn: c, name: name}
	link.define(message)
	return &Job{Name: name, link: link}
}

func (link *jobLink) define(job *eddypb.Job) *definition {
	message := job.GetDefinition()
	if message == nil {
		return nil
	}
	d := &definition{message, typesByName(message.Inputs), typesByName(message.Parameters)}
	link.definition.Store(d)
	return d
}

func (link *jobLink) defined(ctx context.Context) (*definition, error) {
	if d := link.definition.Load(); d != nil {
		return d, nil
	}
	message, err := link.conn.getJob(ctx, link.name, true)
	if err != nil {
		return nil, err
	}
	if d := link.define(message); d != nil {
		return d, nil
	}
	if err := decodeError(message.Error); err != nil {
		return nil, err
	}
	return nil, malformedf("a job has no definition")
}

func (c *connection) getJob(ctx context.Context, name string, withDefinition bool) (*eddypb.Job, error) {
	request, job := &eddypb.GetJobRequest{Name: name, WithDefinition: withDefinition}, &eddypb.Job{}
	return job, c.invoke(ctx, eddypb.TrainingService_GetJob_FullMethodName, request, job)
}

func (j *Job) begin(ctx context.Context) (*call, error) {
	if j == nil || j.link == nil {
		return nil, notMade("job")
	}
	return j.link.conn.newCall(ctx)
}

// Job finds the job of a name. The value remembers the job's types, so find a new job of the same name again.
func (c *Client) Job(ctx context.Context, name string) (*Job, error) {
	if _, err := c.begin(ctx); err != nil {
		return nil, err
	}
	message, err := c.getJob(ctx, name, true)
	if err != nil {
		return nil, err
	}
	return c.newJob(name, message), nil
}

// Jobs describes the tenant's own jobs, by name.
func (c *Client) Jobs(ctx context.Context) ([]JobStatus, error) {
	return c.listJobs(ctx, &eddypb.ListJobsRequest{})
}

// SharedJobs describes the jobs that other tenants have shared with the caller's, by the names that [Client.Job] takes.
func (c *Client) SharedJobs(ctx context.Context) ([]JobStatus, error) {
	return c.listJobs(ctx, &eddypb.ListJobsRequest{Shared: true})
}

func (c *Client) listJobs(ctx context.Context, request *eddypb.ListJobsRequest) ([]JobStatus, error) {
	if _, err := c.begin(ctx); err != nil {
		return nil, err
	}
	var all []JobStatus
	err := eachPage(&request.PageToken, func() (string, error) {
		var page eddypb.ListJobsResponse
		err := c.invoke(ctx, eddypb.TrainingService_ListJobs_FullMethodName, request, &page)
		for _, message := range page.Jobs {
			all = append(all, decodeStatus(message))
		}
		return page.NextPageToken, err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// A JobDefinition has the types that a job's contributions must have.
type JobDefinition struct {
	// Inputs are those of its program, and include the Parameters, which have all their sizes.
	Inputs, Parameters []Port
	// Trained names the parameters that take a gradient, and Sparse those of them that take only some rows.
	Trained, Sparse []string
}

// Definition returns the job's types.
func (j *Job) Definition(ctx context.Context) (JobDefinition, error) {
	if _, err := j.begin(ctx); err != nil {
		return JobDefinition{}, err
	}
	d, err := j.link.defined(ctx)
	if err != nil {
		return JobDefinition{}, err
	}
	return JobDefinition{
		Inputs:     decodePorts(d.message.Inputs),
		Parameters: decodePorts(d.message.Parameters),
		Trained:    slices.Clone(d.message.Trained),
		Sparse:     slices.Clone(d.message.Spec.GetSparse()),
	}, nil
}

// Program opens the job's program, with no parameters bound.
func (j *Job) Program(ctx context.Context) (*Program, error) {
	k, err := j.begin(ctx)
	if err != nil {
		return nil, err
	}
	request := &eddypb.OpenJobProgramRequest{Name: j.link.name, RequestId: newRequestID()}
	var opened eddypb.LoadedProgram
	if err := k.invoke(ctx, eddypb.TrainingService_OpenJobProgram_FullMethodName, request, &opened); err != nil {
		return nil, err
	}
	return k.newProgram(&opened, true)
}

// Status describes the job as it is now.
func (j *Job) Status(ctx context.Context) (JobStatus, error) {
	k, err := j.begin(ctx)
	if err != nil {
		return JobStatus{}, err
	}
	message, err := k.getJob(ctx, j.link.name, false)
	if err != nil {
		return JobStatus{}, err
	}
	return decodeStatus(message), nil
}

// Wait returns once the job has ended. If that has failed, it returns the job's error along with the status, and for a
// state from a later version [ErrClientTooOld]. Like [Job.Watch], it outlasts any number of broken connections.
func (j *Job) Wait(ctx context.Context) (JobStatus, error) { return j.wait(ctx, nil) }

// WaitStep is [Job.Wait] until a step is done. If the job ends before that, it returns the job's error, or else
// [ErrJobState], along with the status.
func (j *Job) WaitStep(ctx context.Context, step int64) (JobStatus, error) { return j.wait(ctx, &step) }

func (j *Job) wait(ctx context.Context, step *int64) (JobStatus, error) {
	k, err := j.begin(ctx)
	if err != nil {
		return JobStatus{}, err
	}
	var message eddypb.Job
	request := &eddypb.WaitJobRequest{Name: j.link.name, Step: step}
	for breaks := 1; ; breaks++ {
		err := k.conn.Invoke(ctx, eddypb.TrainingService_WaitJob_FullMethodName, request, &message)
		if err == nil {
			break
		}
		if err := k.awaitServer(k.translate(ctx, eddypb.TrainingService_WaitJob_FullMethodName, err), breaks); err != nil {
			return JobStatus{}, err
		}
	}
	status := decodeStatus(&message)
	if step != nil && status.Step >= *step {
		return status, nil
	}
	if failure, ok := decodeError(message.Error).(*Error); ok {
		failure.Message = fmt.Sprintf("the job %q failed after %d steps: %s", j.link.name, status.Step, failure.Message)
		return status, failure
	}
	if !status.State.IsKnown() {
		return status, clientTooOld(fmt.Sprintf("the state of the job %q", j.link.name))
	}
	if step != nil {
		const short = "the job %q has ended (%v) at step %d, short of step %d"
		return status, errorf(codes.FailedPrecondition, "JOB_STATE", short, j.link.name, status.State, status.Step, *step)
	}
	return status, nil
}

// Pause holds steps and contributions back until [Job.Resume], and writes a checkpoint.
func (j *Job) Pause(ctx context.Context) (JobStatus, error) {
	return j.change(ctx, eddypb.TrainingService_PauseJob_FullMethodName)
}

// Resume lets a job that is paused, or has failed, go on.
func (j *Job) Resume(ctx context.Context) (JobStatus, error) {
	return j.change(ctx, eddypb.TrainingService_ResumeJob_FullMethodName)
}

// Cancel ends the job for good, with a checkpoint. Its weights stay.
func (j *Job) Cancel(ctx context.Context) (JobStatus, error) {
	return j.change(ctx, eddypb.TrainingService_CancelJob_FullMethodName)
}

// Checkpoint returns once the steps that are done, and unless the job is paused those of its complete rounds, are on
// disk. It needs a server with a state folder.
func (j *Job) Checkpoint(ctx context.Context) (JobStatus, error) {
	return j.change(ctx, eddypb.TrainingService_CheckpointJob_FullMethodName)
}

func (j *Job) change(ctx context.Context, method string) (JobStatus, error) {
	k, err := j.begin(ctx)
	if err != nil {
		return JobStatus{}, err
	}
	request := &eddypb.ChangeJobRequest{Name: j.link.name, RequestId: newRequestID(), Previous: j.link.trail.latest()}
	var message eddypb.Job
	if err := k.invoke(ctx, method, request, &message); err != nil {
		j.link.trail.heed(err, request.Previous)
		return JobStatus{}, err
	}
	return decodeStatus(&message), nil
}

// Delete stops the job, and removes it and its checkpoints. Its snapshots stay usable.
func (j *Job) Delete(ctx context.Context) error {
	k, err := j.begin(ctx)
	if err != nil {
		return err
	}
	request := &eddypb.DeleteJobRequest{Name: j.link.name, RequestId: newRequestID()}
	if err := k.invoke(ctx, eddypb.TrainingService_DeleteJob_FullMethodName, request, &eddypb.DeleteJobResponse{}); err != nil {
		return err
	}
	j.link.definition.Store(nil)
	return nil
}
