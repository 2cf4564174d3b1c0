"""Makes a gRPC call, and captures its status, error details and response."""

from dataclasses import dataclass, field

import grpc
from google.protobuf.message import Message
from google.rpc import error_details_pb2
from grpc import StatusCode
from grpc_status import rpc_status


@dataclass
class Outcome:
    code: StatusCode
    message: str = ""
    reason: str = ""
    fields: dict = field(default_factory=dict)
    answer: Message | None = None

    def shows(self, text):
        encoded = self.answer.SerializeToString() if self.answer else b""
        return text is not None and text.encode() in encoded + self.message.encode()


def outcome_of(stub, method, request, metadata):
    try:
        answer = getattr(stub, method.name)(request, metadata=metadata, timeout=60)
        if not method.server_streaming:
            return Outcome(StatusCode.OK, answer=answer)
        # A stream may never end, so only its first message is read.
        first = next(answer, None)
        answer.cancel()
        return Outcome(StatusCode.OK, answer=first)
    except grpc.RpcError as error:
        return refusal(error)


def refusal(error):
    status = rpc_status.from_call(error)
    assert status, f"every error has details, and {error.code()} has none: {error.details()}"
    info, bad = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    for detail in status.details:
        detail.Unpack(info)
        detail.Unpack(bad)
    assert info.reason, "every error has a stable reason"
    fields = {violation.field: violation.description for violation in bad.field_violations}
    return Outcome(error.code(), error.details(), info.reason, fields)
