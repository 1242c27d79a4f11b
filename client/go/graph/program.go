package graph

import (
	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/tensor"
)

// IRVersion is the version of the IR in which a [Builder] writes programs.
const IRVersion = irVersion

// A Program is a function from named inputs to outputs, which any server can load. [Builder.Build] makes one.
type Program struct {
	// Proto is its message. It is the same in all languages, so proto.Unmarshal reads one that Python has written.
	Proto *eddypb.Program
	// Parameters has values for some of the inputs. They are bound when it is loaded, or trained by a job.
	Parameters map[string]tensor.Any
}
