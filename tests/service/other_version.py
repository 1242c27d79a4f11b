"""A proxy that makes a real server seem older or newer."""

import concurrent.futures
import contextlib

import grpc
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import Message

from eddy.v1 import service_pb2


def add_later_field(message):
    """Field 99, which no message has."""
    message.MergeFromString(b"\x98\x06\x01")


def to_later_kind(message, oneof="kind"):
    message.ClearField(oneof)
    add_later_field(message)


class OtherVersion(grpc.GenericRpcHandler):
    """Its attributes may be changed between calls.

    Attributes:
        version: What it reports, or None for the server's own.
        missing: Names of the methods and services that it lacks.
        edits: By the class of a message, what changes each that passes either way, however deeply nested.
    """

    def __init__(self, channel):
        self.version = None
        self.missing = set()
        self.edits = {}
        self._channel = channel
        self._server = grpc.server(concurrent.futures.ThreadPoolExecutor(8), [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def stop(self):
        self._server.stop(None).wait()

    def service(self, details):
        name = details.method[1:].replace("/", ".")
        if self.missing.intersection(name.split(".")):
            return None
        method = descriptor_pool.Default().FindMethodByName(name)
        # On the wire, every call is a stream both ways.
        start = self._channel.stream_stream(details.method)

        def relay(requests, context):
            call = start(self._edited(requests, method.input_type))
            context.add_callback(call.cancel)
            try:
                for response in call:
                    yield self._edit_bytes(response, method.output_type)
            except grpc.RpcError:
                context.set_trailing_metadata(call.trailing_metadata())
                context.abort(call.code(), call.details())

        return grpc.stream_stream_rpc_method_handler(relay)

    def _edited(self, requests, descriptor):
        with contextlib.suppress(grpc.RpcError):
            for request in requests:
                yield self._edit_bytes(request, descriptor)

    def _edit_bytes(self, data, descriptor):
        message = message_factory.GetMessageClass(descriptor).FromString(data)
        if isinstance(message, service_pb2.ServerInfo) and self.version is not None:
            message.version = self.version
        self._edit(message)
        return message.SerializeToString()

    def _edit(self, message):
        for field, value in message.ListFields():
            if field.message_type is not None:
                is_map = field.message_type.GetOptions().map_entry
                for part in value.values() if is_map else value if field.is_repeated else [value]:
                    if isinstance(part, Message):
                        self._edit(part)
        if edit := self.edits.get(type(message)):
            edit(message)
