"""Gathers what the services know of a run."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import wakeline
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.messages import parsed, role_of, text_of
from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.publisher.v1.service_pb2 import GetPublicationRequest
from wakeline.runtime.v1.service_pb2 import GetExecutionRequest, ReadModelRequestRequest
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, STEP_KIND_OTHER, STEP_KIND_PROMPT, Run, Step
from wakeline.type.v1.receipt_pb2 import PUBLICATION_KIND_ASSESSMENT
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, TERMINATION_UNSPECIFIED
from wakeline_cli import id_prefixes, terminal
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.paging import pages
from wakeline_wording.figures import plural

_ROLES = {
    entry_pb2.ENTRY_KIND_SYSTEM: "system",
    entry_pb2.ENTRY_KIND_ASSISTANT: "assistant",
    entry_pb2.ENTRY_KIND_THINKING: "assistant",
    entry_pb2.ENTRY_KIND_TOOL_CALL: "assistant",
    entry_pb2.ENTRY_KIND_TOOL_RESULT: "tool",
}


@dataclass(frozen=True, slots=True)
class Story:
    run: Run
    steps: Sequence[Step]
    calls: Sequence[ModelCall]
    assessment: Assessment | None
    # Of a run that has no prompt among its steps, the messages that its first call was sent.
    opening: Sequence[Any]
    # Why the run ended early, if the runtime ran it and the caller may see its execution.
    failure: str

    @property
    def question(self) -> str:
        return text_of([message for message in self.opening if role_of(message) == "user"][-1:])


@dataclass(frozen=True, slots=True)
class Sent:
    """One model call's messages."""

    number: int
    out_of: int
    step: Step
    messages: list[Any]
    reply: list[Any]
    dropped_attributes: int
    # Of a call that the runtime's own agent made.
    request: "ModelRequest | None"


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """The body of a request to a model, as the runtime has rebuilt it."""

    body: dict[str, Any]
    # Of what was sent.
    digest: str
    is_exact: bool

    @property
    def messages(self) -> list[Any]:
        """Two of the three APIs keep the instructions apart from the conversation."""
        instructions = self.body.get("system") or self.body.get("instructions")
        conversation = self.body.get("messages") or self.body.get("input") or []
        return [{"role": "system", "content": instructions}] * bool(instructions) + list(conversation)


def story_of(client: wakeline.Client, run_id: str, *, full: bool) -> Story:
    """With `full`, every text is fetched whole, and not only its beginning."""
    run = get_run(client, run_id)
    steps = _steps(client, run)
    if full and not run.erased:
        _fill(client, run, steps)
    observed = pages(client.trajectory.ListObservations, pb.ListObservationsRequest(run_id=run.run_id, page_size=1000))
    calls = [call for page in observed for call in page.calls]
    first = model_calls(run, steps)[:1]
    needs_opening = first and not run.erased and all(step.kind != STEP_KIND_PROMPT for step in steps)
    opening = _messages(client, run, first[0], pb.STEP_PART_MESSAGES) if needs_opening else []
    try:
        assessment = assessment_of(client, run)
    except wakeline.NotFound:  # The publisher has a retention of its own, which the run may outlive.
        assessment = None
    return Story(run, steps, calls, assessment, opening, _failure(client, run))


def is_notice(run: Run, step: Step) -> bool:
    """Whether the step tells of something that the runtime did by itself, such as leaving a tool out."""
    return step.kind == STEP_KIND_OTHER and bool(run.execution_id) and not run.traced


def notices(client: wakeline.Client, run: Run) -> list[Step]:
    return [step for step in _steps(client, run) if is_notice(run, step)]


def _failure(client: wakeline.Client, run: Run) -> str:
    """An execution's error is about its last turn."""
    if run.execution_id and run.termination not in (TERMINATION_UNSPECIFIED, TERMINATION_COMPLETED):
        with contextlib.suppress(wakeline.NotFound, wakeline.Unavailable, wakeline.ConfigurationError):
            execution = client.runtime.GetExecution(GetExecutionRequest(execution_id=run.execution_id)).execution
            return execution.error.message if run.run_id in execution.run_ids[-1:] else ""
    return ""


def model_calls(run: Run, steps: Sequence[Step]) -> list[list[Step]]:
    """The steps that describe each call, in order. A span without a call only wraps other calls."""
    calls: dict[str, list[Step]] = {}
    for step in steps:
        if step.kind == STEP_KIND_MODEL_CALL and (step.call_id or not run.traced):
            calls.setdefault(step.call_id or step.step_id, []).append(step)
    return list(calls.values())


def sent_in(client: wakeline.Client, run_id: str, number: int) -> Sent:
    run = get_run(client, run_id)
    calls = model_calls(run, _steps(client, run))
    if number > len(calls):
        raise CliError(
            f"There is no call {number}: the run has {plural(len(calls), 'model call')}.", ExitCode.NOT_FOUND
        )
    if run.erased:
        raise CliError("The run's text was erased when its session was deleted.", ExitCode.NOT_FOUND)
    same = calls[number - 1]
    step = same[0]
    if all(each.withheld for each in same):
        raise CliError(f"Call {number} is withheld until a missing parent span shows whose it is.", ExitCode.NOT_FOUND)
    request = _rebuilt(client, run, step.call_id)
    messages = request.messages if request else _messages(client, run, same, pb.STEP_PART_MESSAGES)
    if not messages and step.messages.entry_id:
        messages = _session_up_to(client, run, step.messages.entry_id)
    if not messages:
        raise CliError(f"Call {number} was recorded without its messages.", ExitCode.NOT_FOUND)
    reply = _messages(client, run, same, pb.STEP_PART_REPLY)
    if not reply:
        _fill(client, run, same)
        reply = [{"role": "assistant", "content": each.output.text} for each in same if each.output.text][:1]
    return Sent(number, len(calls), step, messages, reply, sum(each.dropped_attributes for each in same), request)


def replies_in(client: wakeline.Client, story: Story) -> dict[str, list[Any]]:
    """By call id. Only spans have them."""
    if story.run.erased or not story.run.traced:
        return {}
    calls = model_calls(story.run, story.steps)
    return {same[0].call_id: _messages(client, story.run, same, pb.STEP_PART_REPLY) for same in calls}


def get_run(client: wakeline.Client, given: str) -> Run:
    return client.trajectory.GetRun(pb.GetRunRequest(run_id=id_prefixes.RUN.resolve(client, given))).run


def assessment_of(client: wakeline.Client, run: Run) -> Assessment | None:
    for receipt in run.receipts:
        if receipt.kind == PUBLICATION_KIND_ASSESSMENT:
            return client.publisher.GetPublication(
                GetPublicationRequest(publication_id=receipt.publication_id)
            ).assessment
    return None


def _rebuilt(client: wakeline.Client, run: Run, call_id: str) -> ModelRequest | None:
    """None for an outside agent's call, and for a run that the runtime did not make."""
    if not (run.execution_id and call_id):
        return None
    try:
        parts = list(client.runtime.ReadModelRequest(ReadModelRequestRequest(run_id=run.run_id, call_id=call_id)))
    except (wakeline.NotFound, wakeline.InvalidArgument):
        return None
    except (wakeline.Unavailable, wakeline.ConfigurationError) as error:
        terminal.warning(f"The runtime did not rebuild the request, so this is only what was recorded of it. {error}")
        return None
    return ModelRequest(json.loads("".join(each.json for each in parts)), parts[0].digest, parts[0].exact)


def _steps(client: wakeline.Client, run: Run) -> list[Step]:
    listed = pages(client.trajectory.ListSteps, pb.ListStepsRequest(run_id=run.run_id, page_size=1000))
    return [step for page in listed for step in page.steps]


def _fill(client: wakeline.Client, run: Run, steps: Sequence[Step]) -> None:
    in_session = []
    for step in steps:
        for text, part in ((step.input, pb.STEP_PART_INPUT), (step.output, pb.STEP_PART_OUTPUT)):
            if text.size_bytes > len(text.text.encode()):
                text.text, text.truncated = _read(client, run, step, part), text.cut_by_writer or bool(text.entry_id)
            if text.truncated and text.entry_id and run.session_id:
                in_session.append(text)
    entries = {entry.entry_id: entry for entry in client.entries(run.session_id)} if in_session else {}
    for text in in_session:
        if entry := entries.get(text.entry_id):
            text.text, text.truncated, text.cut_by_writer = _text(entry), False, False


def _read(client: wakeline.Client, run: Run, step: Step, part: pb.StepPart.ValueType) -> str:
    request = pb.ReadStepRequest(run_id=run.run_id, step_id=step.step_id, part=part)
    return b"".join(chunk.data for chunk in client.trajectory.ReadStep(request)).decode()


def _messages(client: wakeline.Client, run: Run, same: Sequence[Step], part: pb.StepPart.ValueType) -> list[Any]:
    """Of several spans that describe one call, often only one has the messages."""
    found = [parsed(text) for step in same if (text := _read(client, run, step, part))]
    return max((each if isinstance(each, list) else [each] for each in found), key=len, default=[])


def _session_up_to(client: wakeline.Client, run: Run, entry_id: str) -> list[Any]:
    messages = []
    for entry in client.entries(run.session_id):
        messages.append({"role": _ROLES.get(entry.kind, "user"), "parts": [_part(entry)]})
        if entry.entry_id == entry_id:
            return messages
    raise CliError(f"The session {run.session_id} no longer has what this call was sent.", ExitCode.NOT_FOUND)


def _part(entry: Entry) -> dict[str, str]:
    tool = {"id": entry.tool_call.call_id, "name": entry.tool_call.name}
    match entry.kind:
        case entry_pb2.ENTRY_KIND_TOOL_CALL:
            return {"type": "tool_call", **tool, "arguments": _text(entry)}
        case entry_pb2.ENTRY_KIND_TOOL_RESULT:
            return {"type": "tool_call_response", **tool, "response": _text(entry)}
    return {"type": "reasoning" if entry.kind == entry_pb2.ENTRY_KIND_THINKING else "text", "content": _text(entry)}


def _text(entry: Entry) -> str:
    return "".join(part.text or part.json for part in entry.parts)
