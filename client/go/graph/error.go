package graph

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
)

// ErrScope is wrapped by the error for a value that is used outside its region, or with another builder.
var ErrScope = errors.New("value out of scope")

// An Error is the first mistake in a program. One about sizes wraps [tensor.ErrShape].
type Error struct {
	// Op names the op, or what else was being added.
	Op   string
	File string
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s at %s:%d: %v", e.Op, e.File, e.Line, e.Err) }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// fail keeps err if it is the first mistake. It may be nil.
func (b *Builder) fail(op string, err error) {
	if err != nil && b.err == nil {
		file, line := caller()
		b.err = &Error{op, file, line, err}
	}
}

var ownPrefix = reflect.TypeFor[Error]().PkgPath() + "."

// caller returns the place of the innermost call from outside this package.
func caller() (file string, line int) {
	var counters [16]uintptr
	frames := runtime.CallersFrames(counters[:runtime.Callers(2, counters[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, ownPrefix) {
			return strings.ToValidUTF8(frame.File, "?"), frame.Line
		}
	}
}
