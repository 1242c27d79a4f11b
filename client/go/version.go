package eddy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/wire"
	"google.golang.org/grpc/codes"
)

// Version is that of this client. A server of another does all that both know: versions only explain a failure, and
// never cause one.
const Version = "0.1.0"

const upgradeServer = "; upgrade the server"

var (
	// To a server these are mistakes like any other, so only their words set them apart. The Python client has the same
	// list.
	notKnown = regexp.MustCompile(
		`there is no (op|dtype|format) |has no attribute |the attribute \w+: it has no value|expected a dtype .* '[a-z]` +
			`|needs [a-z -]+ elements, but has |can be shared with the role |; upgrade the server$`)
	releaseNumbers = regexp.MustCompile(`^v?(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?`)
)

func clientTooOld(what string) error {
	const format = "this client (version %s) does not know %s; upgrade the client"
	return errorf(codes.Unimplemented, "CLIENT_TOO_OLD", format, Version, what)
}

// unreadable returns the error of an answer that cannot be decoded.
func unreadable(cause error) error {
	if later, ok := errors.AsType[wire.LaterError](cause); ok {
		return clientTooOld(string(later))
	}
	return malformedf("%v", cause)
}

// explain rewrites an error of the server's if its age may be the cause.
func (c *connection) explain(ctx context.Context, method string, e *Error) {
	switch {
	// gRPC refuses a compressed request with the same code.
	case e.Code == codes.Unimplemented && e.Reason == "" && !strings.Contains(strings.ToLower(e.Message), "compress"):
		e.Reason = "UNKNOWN_METHOD"
		if method == eddypb.EddyService_GetServerInfo_FullMethodName {
			e.Message = fmt.Sprintf("%s is not an Eddy server: it has no method %s (%s)", c.address, path.Base(method), e.Message)
			return
		}
		version := c.serverVersion(ctx)
		const lacks = "the server at %s (version %s) has no method %s, which this client (version %s) needs" + upgradeServer
		e.Message = fmt.Sprintf(lacks, c.address, cmp.Or(version, "unknown"), path.Base(method), Version)
		if !isOlder(version) {
			e.Message += ", unless a proxy withholds the method"
		}
	case mayBeForAge(e):
		if version := c.serverVersion(ctx); isOlder(version) {
			const ages = "%s; the server (version %s) is older than this client (version %s), which may be why" + upgradeServer
			e.Message = fmt.Sprintf(ages, strings.TrimSuffix(e.Message, upgradeServer), version, Version)
		}
	}
}

func mayBeForAge(e *Error) bool {
	if e.Reason == "INVALID_PROGRAM" || e.Reason == "INVALID_INPUT" {
		return notKnown.MatchString(e.Message)
	}
	return e.Reason == "UNKNOWN_FIELD"
}

// serverVersion returns "" if the server does not say. It asks each time, since another may have taken over the address.
func (c *connection) serverVersion(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	info, _ := c.service.GetServerInfo(ctx, &eddypb.GetServerInfoRequest{})
	return info.GetVersion()
}

func isOlder(version string) bool {
	theirs := parseRelease(version)
	return theirs != nil && slices.Compare(theirs, parseRelease(Version)) < 0
}

// parseRelease returns three numbers, or nil.
func parseRelease(version string) []int {
	parts := releaseNumbers.FindStringSubmatch(version)
	if parts == nil {
		return nil
	}
	numbers := make([]int, 3)
	for i, part := range parts[1:] {
		numbers[i], _ = strconv.Atoi(part)
	}
	return numbers
}
