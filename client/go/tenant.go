package eddy

import (
	"context"
	"fmt"
	"math"
	"time"

	"eddy.example/eddy/eddypb"
)

// A Role says what a caller may do within its tenant, or another tenant with a job. Each may do all that a lesser may.
type Role int

// The roles. A later server may have others.
const (
	// RoleWatch lists what has a name, and follows jobs. It sees no weights and no programs.
	RoleWatch Role = iota + 1
	// RoleRun also loads and runs programs, stores values, and creates, feeds, reads and controls jobs.
	RoleRun
	// RoleAdmin also deletes or overwrites what has a name, and shares jobs.
	RoleAdmin
)

func (r Role) String() string {
	if r < RoleWatch || r > RoleAdmin {
		return fmt.Sprintf("Role(%d)", int(r))
	}
	return [...]string{"watch", "run", "admin"}[r-RoleWatch]
}

// Unlimited is the value of a quota that has no limit.
const Unlimited = math.MaxInt64

// Quotas are the most that a tenant may have at a time. Any may be [Unlimited].
type Quotas struct {
	// MemoryBytes is of memory of every kind, and DiskBytes of the state folder.
	MemoryBytes, DiskBytes int64
	// Handles counts programs, splits, saved states, snapshots and resident values.
	Handles int64
	// Jobs counts those in any state.
	Jobs int64
	// Calls counts those that run, wait for a core, or stream.
	Calls int64
	// RunTime is for how long one call, or one step of a job, may compute.
	RunTime time.Duration
}

func decodeQuotas(message *eddypb.Quotas) Quotas {
	if message == nil {
		message = &eddypb.Quotas{}
	}
	limit := func(stated *int64) int64 {
		if stated == nil {
			return Unlimited
		}
		return *stated
	}
	quotas := Quotas{
		MemoryBytes: limit(message.MemoryBytes),
		DiskBytes:   limit(message.DiskBytes),
		Handles:     limit(message.Handles),
		Jobs:        limit(message.Jobs),
		Calls:       limit(message.Calls),
		RunTime:     Unlimited,
	}
	if message.RunTime != nil {
		quotas.RunTime = message.RunTime.AsDuration()
	}
	return quotas
}

func decodeRoles(messages map[string]eddypb.Role) map[string]Role {
	if len(messages) == 0 {
		return nil
	}
	roles := make(map[string]Role, len(messages))
	for tenant, role := range messages {
		roles[tenant] = Role(role)
	}
	return roles
}

// Share lets another tenant use the job, under the name "@OWNER/NAME". With [RoleWatch] that sees the status and the
// events. With [RoleRun] it may also feed the job, and read its weights and its program. The role replaces any that the
// tenant had, and nothing checks that the tenant exists. The caller needs [RoleAdmin].
func (j *Job) Share(ctx context.Context, tenant string, role Role) (JobStatus, error) {
	k, err := j.begin(ctx)
	if err != nil {
		return JobStatus{}, err
	}
	if role != RoleWatch && role != RoleRun {
		return JobStatus{}, invalidf("a job can be shared with RoleWatch or RoleRun, but the role is %v", role)
	}
	return k.shareJob(j.link.name, tenant, eddypb.Role(role))
}

// Unshare takes back what [Job.Share] gave. The tenant keeps the snapshots and the program that it has already.
func (j *Job) Unshare(ctx context.Context, tenant string) (JobStatus, error) {
	k, err := j.begin(ctx)
	if err != nil {
		return JobStatus{}, err
	}
	return k.shareJob(j.link.name, tenant, eddypb.Role_ROLE_UNSPECIFIED)
}

func (k *call) shareJob(name, tenant string, role eddypb.Role) (JobStatus, error) {
	request := &eddypb.ShareJobRequest{Name: name, Tenant: tenant, Role: role, RequestId: newRequestID()}
	var message eddypb.Job
	if err := k.invoke(k.ctx, eddypb.TrainingService_ShareJob_FullMethodName, request, &message); err != nil {
		return JobStatus{}, err
	}
	return decodeStatus(&message), nil
}
