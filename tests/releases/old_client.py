"""A client that knows the API only as one release described it, and so sees no field that was added since."""

import hashlib
from contextlib import ExitStack
from itertools import islice

import grpc
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet, MethodOptions

from tests.contract import proto_declarations
from tests.contract.call_outcomes import refusal

# The reads that no dump can answer.
NOT_STORED = {
    "ListProfiles": "It tells of the deployment's agents file.",
    "EstimateReplay": "It prices runs by the deployment's agents file.",
    "GetInstallation": "It relays GitHub's answer.",
    **dict.fromkeys(("ListRepositories", "ReadPullRequest", "ReadFile", "ReadArchive"), "It relays GitHub's answer."),
}
_LONGEST_KEPT_TEXT = 200


def todays_descriptors():
    """Returns the current proto descriptors, without Google's files, which the protobuf library has."""
    files = [FileDescriptorProto.FromString(file.serialized_pb) for file in proto_declarations.files()]
    return FileDescriptorSet(file=files).SerializeToString(deterministic=True)


class OldClient(ExitStack):
    """A call is a dict of `server`, `rpc`, `caller` and `request`. `take` ends a stream that would go on."""

    def __init__(self, platform, descriptors):
        super().__init__()
        self._platform = platform
        self._channels = {
            name: self.enter_context(grpc.insecure_channel(service.grpc, [("grpc.enable_http_proxy", 0)]))
            for name, service in platform.status().services.items()
            if service.grpc
        }
        services = (service for file in _files(descriptors) for service in file.services_by_name.values())
        self.methods = {method.name: method for service in services for method in service.methods}

    def unasked(self, calls):
        """The reads of stored data that none of these calls got an answer from."""
        reads = {
            name
            for name, method in self.methods.items()
            if method.GetOptions().idempotency_level == MethodOptions.NO_SIDE_EFFECTS
        }
        return reads - set(NOT_STORED) - {call["rpc"] for call in calls if "refusal" not in call["answer"]}

    def answer(self, call):
        """Makes a call, and returns its response in the form in which responses are recorded."""
        try:
            return as_recorded(self.messages(call))
        except grpc.RpcError as error:
            refused = refusal(error)
            return {"refusal": f"{refused.code.name} {refused.reason}"}

    def messages(self, call):
        method, caller = self.methods[call["rpc"]], call["caller"]
        asked, answered = map(message_factory.GetMessageClass, (method.input_type, method.output_type))
        channel = self._channels[call["server"]]
        send = (channel.unary_stream if method.server_streaming else channel.unary_unary)(
            f"/{method.containing_service.full_name}/{method.name}", asked.SerializeToString, answered.FromString
        )
        token = caller.get("run_token") or self._platform.token(**caller)
        answer = send(
            json_format.ParseDict(call["request"], asked()), metadata=[("authorization", f"Bearer {token}")], timeout=60
        )
        if not method.server_streaming:
            return [answer]
        try:
            return _joined(list(islice(answer, call.get("take"))))
        finally:
            answer.cancel()


def as_json(message):
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def as_recorded(messages):
    return [_shortened(as_json(message)) for message in messages]


def _files(descriptors):
    pool, added = descriptor_pool.DescriptorPool(), {}
    ours = {file.name: file for file in FileDescriptorSet.FromString(descriptors).file}

    def add(name):
        if name not in added:
            file = ours.get(name) or FileDescriptorProto.FromString(
                descriptor_pool.Default().FindFileByName(name).serialized_pb
            )
            for dependency in file.dependency:
                add(dependency)
            added[name] = pool.AddSerializedFile(file.SerializeToString())
        return added[name]

    return [add(name) for name in ours]


def _joined(messages):
    """Joins a stream's chunks, because the API does not promise where a stream splits its content."""
    content = next((name for name in ("data", "json") if messages and hasattr(messages[0], name)), None)
    if content is None:
        return messages
    whole, *rest = messages
    for piece in rest:
        setattr(piece, content, getattr(whole, content) + getattr(piece, content))
        if hasattr(piece, "offset"):
            piece.ClearField("offset")
        whole.MergeFrom(piece)
    return [whole]


def _shortened(value):
    if isinstance(value, dict):
        return {key: _shortened(each) for key, each in sorted(value.items())}
    if isinstance(value, list):
        return [_shortened(each) for each in value]
    if isinstance(value, str) and len(value) > _LONGEST_KEPT_TEXT:
        return f"{value[:20]}... {len(value)} characters, SHA-256 {hashlib.sha256(value.encode()).hexdigest()[:32]}"
    return value
