// Package eddypb has the messages and the gRPC stubs of the protobuf package eddy.v1.
package eddypb
