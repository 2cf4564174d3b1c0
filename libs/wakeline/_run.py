"""Runs an agent as one call: launches it, waits through outages, and returns its answer."""

import json
import math
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypedDict

import grpc
from google.protobuf.message import Message

from wakeline._errors import DeadlineExceeded, ResourceExhausted, Unavailable, WakelineError
from wakeline._execution_reads import FAILOVER_SECONDS
from wakeline._sans_io import Backoff, Emit, Pause, Plan, Stream, Unary
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline.runtime.v1.execution_pb2 import PermissionRequested
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED
from wakeline.type.v1.usage_pb2 import Cost, UsageSummary

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    T = TypeVar("T", default=Any)
else:
    from typing import TypeVar

    T = TypeVar("T")

# The stream is silent while the agent works, so it is reopened this often to learn that the runtime is still there.
_STREAM_SECONDS = 60
_PROBE_SECONDS = 10


class RunOptions(TypedDict, total=False):
    """The optional arguments of `Client.run`, which describes them."""

    execution_id: str
    user: str
    session_id: str
    metadata: Mapping[str, str]
    settings: pb.LaunchSettings
    wait_for_permissions: bool
    timeout: float


@dataclass(frozen=True)
class RunResult(Generic[T]):
    """What an agent answered, and what that cost."""

    execution_id: str
    session_id: str
    """Pass this to another `run` to continue the conversation."""
    run_id: str
    answer: str
    """The agent's whole answer, as it wrote it."""
    result: T
    """The validated result: an instance of the Pydantic model, or parsed JSON. None without a result schema."""
    usage: UsageSummary
    """The run's tokens, model calls and repairs."""

    @property
    def cost(self) -> Cost:
        """The run's cost. `known` is false if the model has no price, or if the trajectory service is late."""
        return self.usage.cost


class TurnFailed(WakelineError):
    """The turn ended without completing. `reason` says why, and `run` has its ids, its cost and any partial answer."""

    def __init__(self, reason: str, message: str, run: RunResult[None]) -> None:
        super().__init__(message or reason, code=grpc.StatusCode.FAILED_PRECONDITION, reason=reason)
        self.run = run


class PermissionNeeded(WakelineError):
    """The agent waits for an answer to `request`. Call `AnswerPermission`, and repeat the `run` with `execution_id`."""

    def __init__(self, request: PermissionRequested) -> None:
        message = f"The agent waits for permission to {request.kind}: {request.title}"
        super().__init__(message, code=grpc.StatusCode.FAILED_PRECONDITION, reason="PERMISSION_NEEDED")
        self.request = request


def run(profile: str, prompt: str, schema: Any, options: RunOptions) -> Plan[RunResult[Any], None]:
    if unknown := options.keys() - RunOptions.__optional_keys__:
        raise TypeError(f"run() got an unexpected keyword argument {min(unknown)!r}")
    launch = pb.LaunchRequest(
        execution_id=options.get("execution_id") or uuid.uuid4().hex,
        profile=profile,
        prompt=prompt,
        session_id=options.get("session_id") or "",
        metadata=options.get("metadata"),
        result_schema=_schema_text(schema),
        base=options.get("settings"),
    )
    launch.base.MergeFrom(pb.LaunchSettings(owner=options.get("user") or "", end_when_idle=True))
    outcome = pb.RunResponse()
    try:
        try:
            yield from _wait(launch, outcome, options)
        except (DeadlineExceeded, Unavailable):
            # The answer comes before its cost, and is returned without it.
            if not outcome.termination:
                raise
        yield Emit([_to_result(outcome, schema)])
    except WakelineError as error:
        error.execution_id = launch.execution_id
        raise


def _wait(launch: pb.LaunchRequest, outcome: pb.RunResponse, options: RunOptions) -> Plan[Any, None]:
    """Repeats the `Run` RPC until it ends without an error, and fills in `outcome` as that arrives."""
    timeout, execution_id = options.get("timeout"), launch.execution_id
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    request, backoff = pb.RunRequest(launch=launch), Backoff(FAILOVER_SECONDS)
    while (left := deadline - time.monotonic()) > 0:
        try:
            stream = Stream("Run", request, timeout=min(left, _STREAM_SECONDS))
            yield from _read_outcome(stream, outcome, waits_for_permissions=bool(options.get("wait_for_permissions")))
        except DeadlineExceeded as error:
            # A long turn is not an outage.
            if (yield from _succeeds("GetExecution", pb.GetExecutionRequest(execution_id=execution_id), deadline)):
                backoff.reset()
                continue
            pause = backoff.next_pause(Unavailable(error.message, code=error.code))
        except ResourceExhausted as error:
            # Nor is a wait for a free stream. `Launch` needs none, so the agent works meanwhile.
            if (yield from _succeeds("Launch", launch, deadline)):
                backoff.reset()
            pause = backoff.next_pause(error)
        except WakelineError as error:
            pause = backoff.next_pause(error)
        else:
            return
        yield Pause(max(0, min(pause.seconds, deadline - time.monotonic())))
    message = f"The turn did not end within {timeout:g} seconds. If the execution {execution_id} began, it goes on."
    raise DeadlineExceeded(message, code=grpc.StatusCode.DEADLINE_EXCEEDED)


def _read_outcome(stream: Stream, outcome: pb.RunResponse, *, waits_for_permissions: bool) -> Plan[Any, None]:
    pieces: list[pb.RunResponse] = []
    while response := (yield stream):
        if response.HasField("permission_requested") and not waits_for_permissions:
            raise PermissionNeeded(response.permission_requested)
        pieces.append(response)
        if response.termination:
            outcome.CopyFrom(response)
            outcome.answer = "".join(each.answer for each in pieces)
            outcome.result = "".join(each.result for each in pieces)


def _succeeds(method: str, request: Message, deadline: float) -> Plan[Any, bool]:
    seconds = min(deadline - time.monotonic(), _PROBE_SECONDS)
    try:
        if seconds > 0:
            yield Unary(method, request, timeout=seconds)
    except WakelineError:
        return False
    return True


def _schema_text(schema: Any) -> str:
    if schema is None or isinstance(schema, str):
        return schema or ""
    # A Pydantic model is recognized by its methods, so that the client does not depend on Pydantic.
    document = schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema
    if not isinstance(document, Mapping):
        raise TypeError(
            f"result_schema must be a JSON Schema, as a dict or as text, or a Pydantic model, not {schema!r}"
        )
    return json.dumps(dict(document), ensure_ascii=False, separators=(",", ":"))


def _to_result(outcome: pb.RunResponse, schema: Any) -> RunResult[Any]:
    def with_result(value: Any) -> RunResult[Any]:
        return RunResult(outcome.execution_id, outcome.session_id, outcome.run_id, outcome.answer, value, outcome.usage)

    if outcome.termination != TERMINATION_COMPLETED:
        raise TurnFailed(outcome.error.reason, outcome.error.message, with_result(None))
    if not outcome.result:
        return with_result(None)
    try:
        return with_result(getattr(schema, "model_validate_json", json.loads)(outcome.result))
    except ValueError as error:
        # A model's own validators are not part of its JSON Schema, so the runtime has not applied them.
        message = f"The result matches the JSON Schema, but the Pydantic model refuses it: {error}"
        raise TurnFailed("RESULT_INVALID", message, with_result(None)) from error
