package eddy_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"eddy.example/eddy"
	"eddy.example/eddy/internal/eddytest"
)

type roles = map[string]eddy.Role

func tokenOf(tenant string, role eddy.Role) string {
	return fmt.Sprintf("the-%v-token-of-%s", role, tenant)
}

func as(tenant string, role eddy.Role) eddy.Option { return eddy.WithToken(tokenOf(tenant, role)) }

// tenantsFlag names a file that has some text, and the tenants vision, speech and text with a token for each role.
func tenantsFlag(t *testing.T, more string) string {
	file := []byte("version: 1\n" + more + "\n")
	for _, tenant := range []string{"vision", "speech", "text"} {
		file = fmt.Appendf(file, "tenants { name: %q\n", tenant)
		for role := eddy.RoleWatch; role <= eddy.RoleAdmin; role++ {
			const credential = "credentials { role: ROLE_%s token_sha256: '%x' }\n"
			file = fmt.Appendf(file, credential, strings.ToUpper(role.String()), sha256.Sum256([]byte(tokenOf(tenant, role))))
		}
		file = append(file, "}\n"...)
	}
	return "--tenants=" + writeFile(t, file)
}

// startShared starts a server with those tenants, and returns a function that connects to it.
func startShared(t *testing.T, more string) func(tenant string, role eddy.Role) *eddy.Client {
	address := eddytest.Start(t, tenantsFlag(t, more)).Address
	return func(tenant string, role eddy.Role) *eddy.Client { return connect(t, address, as(tenant, role)) }
}

func identity(t *testing.T, client *eddy.Client) string {
	info := must(client.Info(t.Context()))
	return info.Tenant + " " + info.Role.String()
}

func names(jobs []eddy.JobStatus, err error) []string {
	var all []string
	for _, job := range must(jobs, err) {
		all = append(all, job.Name)
	}
	return all
}

func TestWithoutTenantsAllCallersAreOne(t *testing.T) {
	ctx, first := start(t)
	second := connect(t, first.Address(), eddy.WithToken("ignored"))
	equal(t, identity(t, second), "default admin")
	must(first.CreateJob(ctx, "job", lineSpec()))
	equal(t, names(second.Jobs(ctx)), []string{"job"})
	quotas := must(second.Info(ctx)).Quotas
	equal(t, quotas.DiskBytes, eddy.Unlimited)
	equal(t, quotas.RunTime, eddy.Unlimited)
}

func TestOnlyAListedTokenIsAdmitted(t *testing.T) {
	ctx, address := t.Context(), eddytest.Start(t, tenantsFlag(t, "")).Address
	equal(t, identity(t, connect(t, address, as("speech", eddy.RoleRun))), "speech run")
	fails(t, errOf(eddy.Dial(ctx, address)), eddy.ErrUnauthenticated)
	fails(t, errOf(eddy.Dial(ctx, address, as("nobody", eddy.RoleRun))), eddy.ErrUnauthenticated)
	fails(t, errOf(eddy.Dial(ctx, address, eddy.WithToken(tokenOf("speech", eddy.RoleRun)+"\n"))), eddy.ErrInvalidInput)
}

func TestNamesBelongToATenantAndARoleLimitsTheirUse(t *testing.T) {
	ctx, login := t.Context(), startShared(t, "")
	job := must(login("vision", eddy.RoleRun).CreateJob(ctx, "job", lineSpec()))
	must(job.Contribute(ctx, batch(3)))
	fails(t, errOf(login("speech", eddy.RoleAdmin).Job(ctx, "job")), eddy.ErrNoSuchName)

	watcher := login("vision", eddy.RoleWatch)
	watched := must(watcher.Job(ctx, "job"))
	equal(t, must(watched.WaitStep(ctx, 1)).Step, 1)
	fails(t, errOf(watched.Weights(ctx)), eddy.ErrPermissionDenied)
	fails(t, errOf(watcher.Put(ctx, ramp(1<<20))), eddy.ErrPermissionDenied)
	pipeline := must(watched.Pipeline(ctx, 1))
	must(pipeline.Contribute(ctx, batch(1)))
	fails(t, pipeline.Close(ctx), eddy.ErrPermissionDenied)

	fails(t, errOf(job.Share(ctx, "speech", eddy.RoleWatch)), eddy.ErrPermissionDenied)
	fails(t, job.Delete(ctx), eddy.ErrPermissionDenied)
	succeeds(t, must(login("vision", eddy.RoleAdmin).Job(ctx, "job")).Delete(ctx))
}

func TestQuotasAreReportedAndTheirErrorsToldApart(t *testing.T) {
	const quotas = "default_quotas { memory_bytes: 8000000 disk_bytes: 0 handles: 5 jobs: 1 calls: 20 run_time { seconds: 600 } }"
	ctx, client := t.Context(), startShared(t, quotas)("vision", eddy.RoleRun)
	equal(t, must(client.Info(ctx)).Quotas, eddy.Quotas{MemoryBytes: 8e6, Handles: 5, Jobs: 1, Calls: 20, RunTime: 10 * time.Minute})
	must(client.CreateJob(ctx, "first", lineSpec()))
	fails(t, errOf(client.CreateJob(ctx, "second", lineSpec())), eddy.ErrQuotaExceeded)
	fails(t, errOf(client.Put(ctx, ramp(2e6))), eddy.ErrMemoryLimit)
}

func TestARunThatNeverEndsMeetsTheTimeLimit(t *testing.T) {
	ctx, client := start(t, "--max_run_time=10ms")
	fails(t, errOf(must(client.LoadText(ctx, countText)).Run(ctx, values{"n": int64(1) << 60})), eddy.ErrTimeLimit)
}

func TestAGuestMayDoWhatItsShareAllows(t *testing.T) {
	ctx, login := t.Context(), startShared(t, "")
	owner, guest := login("vision", eddy.RoleAdmin), login("speech", eddy.RoleAdmin)
	job := must(owner.CreateJob(ctx, "job", lineSpec()))
	fails(t, errOf(guest.Job(ctx, "@vision/job")), eddy.ErrNoSuchName)

	must(job.Share(ctx, "text", eddy.RoleRun))
	equal(t, must(job.Share(ctx, "speech", eddy.RoleWatch)).SharedWith, roles{"speech": eddy.RoleWatch, "text": eddy.RoleRun})
	equal(t, names(guest.SharedJobs(ctx)), []string{"@vision/job"})
	equal(t, names(guest.Jobs(ctx)), nil)
	equal(t, names(owner.SharedJobs(ctx)), nil)
	shared := must(guest.Job(ctx, "@vision/job"))
	equal(t, must(shared.Status(ctx)).SharedWith, roles{"speech": eddy.RoleWatch})
	fails(t, errOf(shared.Contribute(ctx, batch(1))), eddy.ErrPermissionDenied)

	must(job.Share(ctx, "speech", eddy.RoleRun))
	must(shared.Contribute(ctx, batch(1), eddy.WithRequestID("1")))
	pipeline := must(shared.Pipeline(ctx, 2))
	must(pipeline.Contribute(ctx, large(10)))
	succeeds(t, pipeline.Close(ctx))
	must(shared.WaitStep(ctx, 2))
	near(t, weight(ctx, job), -11)
	program, snapshot := must(shared.Program(ctx)), must(shared.Snapshot(ctx))
	near(t, scalar(must(program.Run(ctx, batch(2), eddy.WithWeights(shared))).Outputs[0]), -22)
	fails(t, errOf(shared.Cancel(ctx)), eddy.ErrPermissionDenied)
	fails(t, errOf(shared.Unshare(ctx, "text")), eddy.ErrPermissionDenied)

	equal(t, must(job.Unshare(ctx, "speech")).SharedWith, roles{"text": eddy.RoleRun})
	equal(t, names(guest.SharedJobs(ctx)), nil)
	fails(t, errOf(shared.Status(ctx)), eddy.ErrNoSuchName)
	near(t, weight(ctx, snapshot), -11)
}

func TestSharingIsAnEventAndItsEndEndsAGuestsWatch(t *testing.T) {
	ctx, login := t.Context(), startShared(t, "")
	job := must(login("vision", eddy.RoleAdmin).CreateJob(ctx, "job", lineSpec()))
	before := eddy.After(must(job.Status(ctx)).Cursor)
	must(job.Share(ctx, "speech", eddy.RoleWatch))
	var last error
	for event, err := range must(login("speech", eddy.RoleWatch).Job(ctx, "@vision/job")).Watch(ctx, before) {
		if last = err; err == nil {
			equal(t, event.Kind, eddy.EventSharing)
			equal(t, must(job.Unshare(ctx, "speech")).SharedWith, nil)
		}
	}
	fails(t, last, eddy.ErrNoSuchName)

	var kinds []string
	for event, err := range job.Watch(ctx, before, eddy.NoWait()) {
		kinds = append(kinds, must(event, err).Kind.String())
	}
	equal(t, kinds, []string{"sharing", "sharing"})
}

func TestAShareThatMakesNoSenseChangesNothing(t *testing.T) {
	ctx, login := t.Context(), startShared(t, "")
	job := must(login("vision", eddy.RoleAdmin).CreateJob(ctx, "job", lineSpec()))
	must(job.Share(ctx, "speech", eddy.RoleWatch))
	for _, role := range []eddy.Role{0, eddy.RoleAdmin, -1} {
		fails(t, errOf(job.Share(ctx, "speech", role)), eddy.ErrInvalidInput)
	}
	for _, tenant := range []string{"", "vision", "a/b", "\xff"} {
		fails(t, errOf(job.Share(ctx, tenant, eddy.RoleRun)), eddy.ErrInvalidInput)
	}
	equal(t, must(job.Status(ctx)).SharedWith, roles{"speech": eddy.RoleWatch})
}
