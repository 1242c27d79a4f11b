package eddy

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"eddy.example/eddy/eddypb"
)

// A JobEventKind says what has happened to a job. Later servers may have kinds that this client gives as 0.
type JobEventKind int

// The kinds of events.
const (
	// EventStep says that a step is done, and has a Report.
	EventStep JobEventKind = iota + 1
	// EventEvaluation has an Evaluation.
	EventEvaluation
	// EventState has the job's new State, and Err if that has failed.
	EventState
	// EventRejection has the RequestID and the Err of a contribution or a batch that was left out.
	EventRejection
	// EventCheckpoint says that one was written, or with Err that it could not be written or read.
	EventCheckpoint
	// EventRestore says that a new server has read the checkpoint of Step. Later steps that were reported are undone.
	EventRestore
	// EventGap says that events that the watcher has not seen are no longer kept.
	EventGap
	// EventSharing says that the job's [JobStatus.SharedWith] has changed.
	EventSharing
)

func (k JobEventKind) String() string {
	if k < EventStep || k > EventSharing {
		return fmt.Sprintf("JobEventKind(%d)", int(k))
	}
	return [...]string{"step", "evaluation", "state", "rejection", "checkpoint", "restore", "gap", "sharing"}[k-EventStep]
}

// A JobEvent is something that has happened to a job.
type JobEvent struct {
	Kind JobEventKind
	// Cursor rises from each event to the next, also past a restart.
	Cursor int64
	Time   time.Time
	// Step is how many were done; for a checkpoint, its own.
	Step int64

	// Which of these are set depends on the kind.
	Report     *StepReport
	Evaluation *EvaluationReport
	State      JobState
	RequestID  string
	Err        error
}

func decodeEvent(message *eddypb.JobEvent) JobEvent {
	event := JobEvent{Cursor: message.GetCursor(), Time: message.GetTime().AsTime(), Step: message.GetStep()}
	switch {
	case message.GetReport() != nil:
		event.Kind, event.Report = EventStep, decodeStepReport(message.GetReport())
	case message.GetEvaluation() != nil:
		event.Kind, event.Evaluation = EventEvaluation, decodeEvaluationReport(message.GetEvaluation())
	case message.GetStateChange() != nil:
		change := message.GetStateChange()
		event.Kind, event.State, event.Err = EventState, JobState(change.State), decodeError(change.Error)
	case message.GetRejection() != nil:
		rejection := message.GetRejection()
		event.Kind, event.RequestID, event.Err = EventRejection, rejection.RequestId, decodeError(rejection.Error)
	case message.GetCheckpoint() != nil:
		event.Kind, event.Err = EventCheckpoint, decodeError(message.GetCheckpoint().Error)
	case message.GetRestore() != nil:
		event.Kind = EventRestore
	case message.GetGap() != nil:
		event.Kind = EventGap
	case message.GetSharing() != nil:
		event.Kind = EventSharing
	}
	return event
}

// A WatchOption is a setting of [Job.Watch].
type WatchOption func(*watchOptions)

type watchOptions struct {
	after  int64
	noWait bool
}

// After leaves out the events up to the one with this cursor.
func After(cursor int64) WatchOption { return func(o *watchOptions) { o.after = cursor } }

// NoWait ends a watch once it has given the events that there are so far.
func NoWait() WatchOption { return func(o *watchOptions) { o.noWait = true } }

// Watch yields the job's events in order, from its first until the one with which it ends, or an error. If the
// connection breaks, it waits for the server as the [RetryPolicy] says, and goes on from its cursor. Each loop starts
// anew, and leaving the loop ends the watch.
func (j *Job) Watch(ctx context.Context, options ...WatchOption) iter.Seq2[JobEvent, error] {
	return func(yield func(JobEvent, error) bool) {
		k, err := j.begin(ctx)
		if err == nil {
			err = k.watch(j.link.name, apply(options), func(event JobEvent) bool { return yield(event, nil) })
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(JobEvent{}, err)
		}
	}
}

func (k *call) watch(name string, o watchOptions, yield func(JobEvent) bool) error {
	// How many streams have broken since the last event.
	breaks := 0
	each := func(page *eddypb.WatchJobResponse) error {
		for _, message := range page.Events {
			breaks, o.after = 0, message.GetCursor()
			if !yield(decodeEvent(message)) {
				return errStopped
			}
			if err := k.check(k.ctx); err != nil {
				return err
			}
		}
		return nil
	}
	for {
		request := &eddypb.WatchJobRequest{Name: name, After: o.after, NoWait: o.noWait}
		err := receive(k.ctx, k.connection, eddypb.TrainingService_WatchJob_FullMethodName, request, each)
		if err == nil {
			return nil
		}
		breaks++
		if err := k.awaitServer(k.translate(k.ctx, eddypb.TrainingService_WatchJob_FullMethodName, err), breaks); err != nil {
			return err
		}
	}
}

// awaitServer returns nil once the server answers again, after a failure that may pass.
func (k *call) awaitServer(failure error, attempts int) error {
	for since := time.Now(); k.mayPass(failure) && time.Since(since) <= k.policy.WatchPatience; attempts++ {
		if err := k.pause(k.ctx, attempts, failure); err != nil {
			return err
		}
		_, err := k.service.GetServerInfo(k.ctx, &eddypb.GetServerInfoRequest{})
		if err == nil {
			return nil
		}
		failure = k.translate(k.ctx, eddypb.EddyService_GetServerInfo_FullMethodName, err)
	}
	return failure
}
