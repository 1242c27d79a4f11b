package wire

import (
	"fmt"

	"eddy.example/eddy/tensor"
	"google.golang.org/protobuf/proto"
)

// A LaterError names something that only a later version knows.
type LaterError string

func (e LaterError) Error() string { return string(e) + " is from a later version" }

// RequireKnown is for a message that seems empty or makes no sense, which a field from a later version would explain.
func RequireKnown(message proto.Message, what string) error {
	if len(message.ProtoReflect().GetUnknown()) > 0 {
		return LaterError(what)
	}
	return nil
}

// RequireKnownDType admits a dtype that is not set.
func RequireKnownDType(dtype tensor.DType) error {
	if dtype > 0 && !dtype.IsValid() {
		return LaterError(fmt.Sprintf("the dtype %d", dtype))
	}
	return nil
}
