package eddy

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// An Error says why a call failed, whether the server or the client found that. All of this package's errors are one.
//
// With [errors.Is] it matches the sentinel of its reason, and by its code [ErrUnavailable], [ErrUnauthenticated],
// [ErrPermissionDenied], [context.Canceled] or [context.DeadlineExceeded]. So what is [ErrShuttingDown] is also
// [ErrUnavailable].
type Error struct {
	Code codes.Code
	// Reason is a finer cause, such as "SHAPE_MISMATCH". It may be empty.
	Reason string
	// Op, File and Line name the op that failed, and the source that made it, if an op is at fault.
	Op   string
	File string
	Line int
	// Message starts with the op and its place, if there is one.
	Message string

	cause error
}

// ErrClosed is the error of every call on a client that is closed, and on all that came from it.
var ErrClosed error = &Error{Code: codes.FailedPrecondition, Reason: "CLIENT_CLOSED", Message: "the client is closed"}

// Sentinels for [errors.Is]. Rarer causes are told apart by [Error.Reason].
var (
	ErrUnavailable       = errors.New("eddy: the server cannot be started or reached")
	ErrShuttingDown      = errors.New("eddy: the server is shutting down")
	ErrUnauthenticated   = errors.New("eddy: the credential is missing, unknown or withdrawn")
	ErrPermissionDenied  = errors.New("eddy: the caller's role does not allow this")
	ErrMalformedResponse = errors.New("eddy: the server's answer breaks the protocol")
	ErrUnknownMethod     = errors.New("eddy: the server lacks the method")
	ErrClientTooOld      = errors.New("eddy: the server's answer needs a later client")
	ErrInvalidProgram    = errors.New("eddy: the program does not parse or verify")
	ErrInvalidInput      = errors.New("eddy: a value or a setting is missing, unknown or malformed")
	ErrShapeMismatch     = errors.New("eddy: sizes do not suit an op or an input")
	ErrArithmetic        = errors.New("eddy: an integer operation is undefined, or a contribution is not finite")
	ErrIndexOutOfRange   = errors.New("eddy: an index is out of range")
	ErrCheckFailed       = errors.New("eddy: the program's own check failed")
	ErrNotFinite         = errors.New("eddy: a checked call has met a NaN or an infinity")
	ErrStaleHandle       = errors.New("eddy: the handle was released or used up, or has expired")
	ErrRequestIDReused   = errors.New("eddy: the request id was used for another request")
	ErrNoSuchName        = errors.New("eddy: no job, data set or saved program has this name")
	ErrNameTaken         = errors.New("eddy: the name is taken")
	ErrJobState          = errors.New("eddy: the job has ended, feeds itself, or has nothing to step")
	ErrStaleContribution = errors.New("eddy: the gradients are for weights that are too old")
	ErrContributionsLost = errors.New("eddy: a crash has undone the last contribution")
	ErrNoStateFolder     = errors.New("eddy: the server has no state folder")
	ErrNotLeader         = errors.New("eddy: only the leader of a group of servers can do this")
	ErrGroupBroken       = errors.New("eddy: the group of servers has stopped")
	ErrMemoryLimit       = errors.New("eddy: the tenant's or the server's memory limit is reached")
	ErrMemoryBudget      = errors.New("eddy: no schedule fits the memory budget")
	ErrQuotaExceeded     = errors.New("eddy: a quota of disk, handles, jobs or calls is reached")
	ErrTimeLimit         = errors.New("eddy: a call or a step has computed for longer than it may")
)

var sentinelByReason = map[string]error{
	"MALFORMED_RESPONSE": ErrMalformedResponse,
	"UNKNOWN_METHOD":     ErrUnknownMethod,
	"CLIENT_TOO_OLD":     ErrClientTooOld,
	"INVALID_PROGRAM":    ErrInvalidProgram,
	"INVALID_INPUT":      ErrInvalidInput,
	"SHAPE_MISMATCH":     ErrShapeMismatch,
	"ARITHMETIC":         ErrArithmetic,
	"INDEX_OUT_OF_RANGE": ErrIndexOutOfRange,
	"CHECK_FAILED":       ErrCheckFailed,
	"NOT_FINITE":         ErrNotFinite,
	"STALE_HANDLE":       ErrStaleHandle,
	"REQUEST_ID_REUSED":  ErrRequestIDReused,
	"NO_SUCH_NAME":       ErrNoSuchName,
	"NAME_TAKEN":         ErrNameTaken,
	"JOB_STATE":          ErrJobState,
	"STALE_CONTRIBUTION": ErrStaleContribution,
	"CONTRIBUTIONS_LOST": ErrContributionsLost,
	"NO_STATE_FOLDER":    ErrNoStateFolder,
	"NOT_LEADER":         ErrNotLeader,
	"GROUP_BROKEN":       ErrGroupBroken,
	"MEMORY_LIMIT":       ErrMemoryLimit,
	"MEMORY_BUDGET":      ErrMemoryBudget,
	"QUOTA_EXCEEDED":     ErrQuotaExceeded,
	"TIME_LIMIT":         ErrTimeLimit,
	"SHUTTING_DOWN":      ErrShuttingDown,
}

var sentinelByCode = map[codes.Code]error{
	codes.Unavailable:      ErrUnavailable,
	codes.Unauthenticated:  ErrUnauthenticated,
	codes.PermissionDenied: ErrPermissionDenied,
	codes.Canceled:         context.Canceled,
	codes.DeadlineExceeded: context.DeadlineExceeded,
}

const errorDomain = "eddy"

func (e *Error) Error() string {
	if e == nil {
		return "<nil>"
	}
	return "eddy: " + e.Message
}

// Is reports whether target is the sentinel of the error's reason or of its code.
func (e *Error) Is(target error) bool {
	return e != nil && target != nil && (target == sentinelByReason[e.Reason] || target == sentinelByCode[e.Code])
}

// Unwrap returns the cause on the client's side, if there is one, such as tensor.ErrShape or that of a context.
func (e *Error) Unwrap() error {
	if e == nil {
		return nil
	}
	return e.cause
}

// GRPCStatus lets status.Code read the error, and a gRPC server pass it on.
func (e *Error) GRPCStatus() *status.Status {
	if e == nil {
		return nil
	}
	info := &errdetails.ErrorInfo{Domain: errorDomain, Reason: e.Reason}
	if e.Op != "" {
		info.Metadata = map[string]string{"op": e.Op, "file": e.File, "line": strconv.Itoa(e.Line)}
	}
	plain := status.New(e.Code, e.Message)
	if detailed, err := plain.WithDetails(info); err == nil {
		return detailed
	}
	return plain
}

func errorf(code codes.Code, reason, format string, arguments ...any) *Error {
	err := fmt.Errorf(format, arguments...)
	return &Error{Code: code, Reason: reason, Message: err.Error(), cause: errors.Unwrap(err)}
}

func invalidf(format string, arguments ...any) error {
	return errorf(codes.InvalidArgument, "INVALID_INPUT", format, arguments...)
}

func malformedf(format string, arguments ...any) error {
	return errorf(codes.Internal, "MALFORMED_RESPONSE", "the server's answer is malformed: "+format, arguments...)
}

func notMade(what string) error {
	return invalidf("the %s is nil, or did not come from this package's functions", what)
}

// contextError is for a context that is done.
func contextError(ctx context.Context) *Error {
	return errorf(status.FromContextError(ctx.Err()).Code(), "", "%w", context.Cause(ctx))
}

func fromStatus(s *status.Status) *Error {
	e := &Error{Code: s.Code(), Message: s.Message()}
	if e.Message == "" {
		e.Message = e.Code.String()
	}
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == errorDomain {
			e.Reason, e.Op, e.File = info.GetReason(), info.GetMetadata()["op"], info.GetMetadata()["file"]
			e.Line, _ = strconv.Atoi(info.GetMetadata()["line"])
		}
	}
	return e
}

// decodeError returns nil for a field that is not set.
func decodeError(message *statuspb.Status) error {
	if message.GetCode() == 0 {
		return nil
	}
	return fromStatus(status.FromProto(message))
}
