package eddy

import (
	"time"

	"eddy.example/eddy/eddypb"
)

// A Profile says where a call's time and memory went.
type Profile struct {
	// Rows has the ops that ran, slowest first.
	Rows []ProfileRow
	// Spans has the first 10,000 runs of ops in each phase, and some later ones that are long.
	Spans []ProfileSpan
	// RowsLeftOut and SpansLeftOut count those that did not fit.
	RowsLeftOut, SpansLeftOut int64
}

// A ProfileRow is one op as the server planned it. Its figures leave out the ops within it that have rows of their own.
type ProfileRow struct {
	// Phase is "run", "forward" or "backward".
	Phase string
	// Op is its name, or for ops that were fused, their names joined by "+".
	Op string
	// Origin, File and Line name the op of the user's that it derives from.
	Origin string
	File   string
	Line   int
	// Calls is how often it ran, and Time how long that took in all.
	Calls int64
	Time  time.Duration
	// AllocatedBytes counts also what was soon freed.
	AllocatedBytes int64
}

// A ProfileSpan is one run of an op, with all that is within it.
type ProfileSpan struct {
	// Row is a position in [Profile.Rows].
	Row         int
	Start, Time time.Duration
}

func decodeProfile(message *eddypb.Profile) (*Profile, error) {
	profile := &Profile{RowsLeftOut: message.GetRowsLeftOut(), SpansLeftOut: message.GetSpansLeftOut()}
	for _, row := range message.GetRows() {
		profile.Rows = append(profile.Rows, ProfileRow{
			Phase:          row.GetPhase(),
			Op:             row.GetOp(),
			Origin:         row.GetOrigin(),
			File:           row.GetFile(),
			Line:           int(row.GetLine()),
			Calls:          row.GetCalls(),
			Time:           time.Duration(row.GetNanoseconds()),
			AllocatedBytes: row.GetAllocatedBytes(),
		})
	}
	for _, span := range message.GetSpans() {
		row := int(span.GetRow())
		if row < 0 || row >= len(profile.Rows) {
			return nil, malformedf("a span of the profile has no row")
		}
		start, length := time.Duration(span.GetStartNanoseconds()), time.Duration(span.GetNanoseconds())
		profile.Spans = append(profile.Spans, ProfileSpan{row, start, length})
	}
	return profile, nil
}
