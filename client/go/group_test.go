package eddy_test

import (
	"testing"

	"eddy.example/eddy"
	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/eddytest"
)

func TestInfoListsTheMembersOfAGroup(t *testing.T) {
	server := eddytest.Start(t)
	equal(t, must(connect(t, server.Address).Info(t.Context())).Group, nil)

	member := connect(t, server.Address, intercept(func(_ string, _, response any, invoke func() error) error {
		err := invoke()
		if info, isInfo := response.(*eddypb.ServerInfo); isInfo {
			info.Group = &eddypb.Group{Rank: 1, Members: []*eddypb.Group_Member{{Host: "a", Port: 7}, {Host: "b", Port: 8}}}
		}
		return err
	}))
	equal(t, must(member.Info(t.Context())).Group, &eddy.Group{Members: []string{"a:7", "b:8"}, Rank: 1})
}
