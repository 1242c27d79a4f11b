package eddy

import (
	"fmt"
	"time"

	"eddy.example/eddy/eddypb"
)

// A JobState says whether a job is running, or how it has ended.
type JobState int

// The states.
const (
	JobRunning JobState = iota + 1
	JobPaused
	JobSucceeded
	JobFailed
	JobCancelled
)

func (s JobState) String() string {
	if !s.IsKnown() {
		return fmt.Sprintf("JobState(%d)", int(s))
	}
	return [...]string{"running", "paused", "succeeded", "failed", "cancelled"}[s-JobRunning]
}

// IsKnown reports whether s is one of the states. A later server may have others.
func (s JobState) IsKnown() bool { return JobRunning <= s && s <= JobCancelled }

// Ended reports whether the job has succeeded, failed or been cancelled. It cannot tell for a state that is not known, so
// use [Job.Wait] rather than poll.
func (s JobState) Ended() bool { return s == JobSucceeded || s == JobFailed || s == JobCancelled }

// A JobStatus describes a job at one moment.
type JobStatus struct {
	Name  string
	State JobState
	// Err says why it has failed.
	Err error
	// Step is how many steps are done, of which SkippedSteps changed nothing.
	Step, SkippedSteps int64
	// TotalSteps is the step after which it succeeds, or 0.
	TotalSteps int64
	// LastStep and LastEvaluation are nil until there is one.
	LastStep       *StepReport
	LastEvaluation *EvaluationReport
	// Contributions is how many contributions, and calls of [Job.Step], those steps hold.
	Contributions int64
	// CheckpointSteps has the steps that are on disk, in rising order.
	CheckpointSteps []int64
	// CheckpointErr says why the last checkpoint could not be written or read, until one is written.
	CheckpointErr error
	// Cursor is that of the latest event, for [After].
	Cursor  int64
	Created time.Time
	// SharedWith has the other tenants that may use it. Each of those sees only itself here.
	SharedWith map[string]Role
}

// A StepReport describes one step.
type StepReport struct {
	// Step is its number, from 1.
	Step int64
	// Loss and Metrics are weighted means over the contributions that have them. HasLoss says whether any had a loss.
	Loss    float64
	HasLoss bool
	Metrics map[string]float64
	// LearningRate is as scheduled.
	LearningRate float64
	// GradientNorm is that of all the mean gradients together, before clipping.
	GradientNorm float64
	// Contributions is how many contributions or batches it holds, and Weight the sum of their weights.
	Contributions int
	Weight        float64
	// Skipped says that it changed nothing, since it was not finite, or all its batches were bad.
	Skipped bool
	// Epoch is how many of the feed's epochs are done.
	Epoch float64
}

// An EvaluationReport has the mean loss and metrics over a data set, for the weights of one step.
type EvaluationReport struct {
	Step    int64
	Loss    float64
	Metrics map[string]float64
	// Err, unless it is nil, says why there are no figures.
	Err error
}

func decodeStatus(message *eddypb.Job) JobStatus {
	return JobStatus{
		Name:            message.GetName(),
		State:           JobState(message.GetState()),
		Err:             decodeError(message.GetError()),
		Step:            message.GetStep(),
		SkippedSteps:    message.GetSkippedSteps(),
		TotalSteps:      message.GetTotalSteps(),
		LastStep:        decodeStepReport(message.GetLastStep()),
		LastEvaluation:  decodeEvaluationReport(message.GetLastEvaluation()),
		Contributions:   message.GetContributionCount(),
		CheckpointSteps: message.GetCheckpointSteps(),
		CheckpointErr:   decodeError(message.GetCheckpointError()),
		Cursor:          message.GetCursor(),
		Created:         message.GetCreateTime().AsTime(),
		SharedWith:      decodeRoles(message.GetSharedWith()),
	}
}

func decodeStepReport(message *eddypb.StepReport) *StepReport {
	if message == nil {
		return nil
	}
	return &StepReport{
		Step:          message.Step,
		Loss:          message.GetLoss(),
		HasLoss:       message.Loss != nil,
		Metrics:       message.Metrics,
		LearningRate:  message.LearningRate,
		GradientNorm:  message.GradientNorm,
		Contributions: int(message.Contributions),
		Weight:        message.Weight,
		Skipped:       message.Skipped,
		Epoch:         message.Epoch,
	}
}

func decodeEvaluationReport(message *eddypb.EvaluationReport) *EvaluationReport {
	if message == nil {
		return nil
	}
	return &EvaluationReport{message.Step, message.Loss, message.Metrics, decodeError(message.Error)}
}
