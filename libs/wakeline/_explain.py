"""Answers "why did it say that?" by gathering what the four services know about a run.

A failure of the trajectory service raises, as does one of session history while `run` fetches whole texts, or of the
publisher in `finding`. After any other failure, the result lacks that part and says so in `unavailable`.
"""

import copy
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from wakeline import _imported_runs, _sans_io, _session_reads
from wakeline._entry_text_and_media import text_of
from wakeline._errors import InvalidArgument, NotFound, WakelineError
from wakeline._explanations import (
    MODEL_OUTPUT,
    FindingExplanation,
    ModelInput,
    ModelReply,
    RunExplanation,
    message_list,
)
from wakeline._sans_io import Emit, Plan, Unary, call_once, read_stream_once
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import ListEntriesRequest
from wakeline.publisher.v1.service_pb2 import (
    GetPublicationRequest,
    GetPublicationResponse,
    GetReplayedReviewRequest,
    GetReplayedReviewResponse,
    ListTaskPublicationsRequest,
)
from wakeline.runtime.v1.service_pb2 import GetExecutionRequest, ReadModelRequestRequest
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.trajectory.v1.run_pb2 import (
    STEP_KIND_MODEL_CALL,
    STEP_KIND_PROMPT,
    STEP_KIND_TOOL_CALL,
    Run,
    Step,
    StepText,
)
from wakeline.type.v1.receipt_pb2 import PUBLICATION_KIND_ASSESSMENT
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, TERMINATION_UNSPECIFIED

T = TypeVar("T")

# The client's stub for each RPC that is not the trajectory service's.
_OTHER_STUBS = {
    "GetPublication": "publisher",
    "GetReplayedReview": "publisher",
    "ListTaskPublications": "publisher",
    "ListRunReviews": "publisher",
    "GetExecution": "runtime",
    "ReadModelRequest": "runtime",
    "ListEntries": "history",
    "ReadContent": "history",
    "BatchListFeedback": "feedback",
    "GetReplay": "replay_service",
    "ListReplayRuns": "replay_service",
}
_PAGE_SIZE = 1000
_STEP_IDS_PER_REQUEST = 1000
# How many steps or entries are read around one model call.
_NEARBY = 50
# Up to this many entries are read one by one. For more, the whole session is read.
_ENTRIES_READ_SINGLY = 4
# An agent submits its review near the end of its run, so only the last steps are searched.
_STEPS_SEARCHED = 500
_TEXT_PARTS = {"input": pb.STEP_PART_INPUT, "output": pb.STEP_PART_OUTPUT, "messages": pb.STEP_PART_MESSAGES}
SUBMIT_REVIEW = ("submit_review", "SubmitReview")


class Explainer:
    """Explains runs. It is `Client.explain`."""

    def __init__(self, client: Any, timeout: float | None = None) -> None:
        self._client = client
        self._stubs = Stubs(client, timeout)

    def within(self, seconds: float) -> "Explainer":
        """Returns an explainer that waits only this long for each service other than the trajectory service."""
        return Explainer(self._client, seconds)

    def run(self, run_id: str, *, steps: bool = True, whole: bool = False, replies: bool = False) -> RunExplanation:
        """Explains a run. `steps` adds its steps and calls, `whole` their full texts, `replies` a trace's replies."""
        return _sans_io.result(self._stubs, _run(run_id, steps, whole, replies))

    def steps(self, run_id: str) -> RunExplanation:
        """Returns an explanation that holds only the run and its steps. Only the trajectory service is called."""
        return _sans_io.result(self._stubs, _steps(run_id))

    def costs(self, run_id: str) -> RunExplanation:
        """Returns an explanation that holds only the run, its children and their total, from the trajectory service."""
        return _sans_io.result(self._stubs, _costs(run_id))

    def input(self, run_id: str, step_id: str, *, whole: bool = True) -> ModelInput:
        """Returns what a model call was sent. `whole=False` takes only the latest entries of a session, unexpanded."""
        return _sans_io.result(self._stubs, _input(run_id, step_id, whole))

    def reply(self, run_id: str, step_id: str, *, whole: bool = True) -> ModelReply:
        """Returns what a model call answered. With `whole=False`, `text` may be only its beginning."""
        return _sans_io.result(self._stubs, _reply(run_id, step_id, whole))

    def review_step(self, run_id: str) -> Step | None:
        """Returns the model call that submitted the run's review, or the tool call if no model call was recorded."""
        return _sans_io.result(self._stubs, _review_step(run_id))

    def finding(self, run_id: str, key: str, review: GetPublicationResponse | None = None) -> FindingExplanation | None:
        """Explains a finding of the run's review, or of its parent's. Returns None if there is no such finding.

        Pass the run's `review` if it is at hand.
        """
        return _sans_io.result(self._stubs, _finding(run_id, key, review))


class AsyncExplainer:
    """`Explainer`, for asyncio. It is `AsyncClient.explain`."""

    def __init__(self, client: Any, timeout: float | None = None) -> None:
        self._client = client
        self._stubs = Stubs(client, timeout)

    def within(self, seconds: float) -> "AsyncExplainer":
        return AsyncExplainer(self._client, seconds)

    async def run(
        self, run_id: str, *, steps: bool = True, whole: bool = False, replies: bool = False
    ) -> RunExplanation:
        return await _sans_io.result_async(self._stubs, _run(run_id, steps, whole, replies))

    async def steps(self, run_id: str) -> RunExplanation:
        return await _sans_io.result_async(self._stubs, _steps(run_id))

    async def costs(self, run_id: str) -> RunExplanation:
        return await _sans_io.result_async(self._stubs, _costs(run_id))

    async def input(self, run_id: str, step_id: str, *, whole: bool = True) -> ModelInput:
        return await _sans_io.result_async(self._stubs, _input(run_id, step_id, whole))

    async def reply(self, run_id: str, step_id: str, *, whole: bool = True) -> ModelReply:
        return await _sans_io.result_async(self._stubs, _reply(run_id, step_id, whole))

    async def review_step(self, run_id: str) -> Step | None:
        return await _sans_io.result_async(self._stubs, _review_step(run_id))

    async def finding(
        self, run_id: str, key: str, review: GetPublicationResponse | None = None
    ) -> FindingExplanation | None:
        return await _sans_io.result_async(self._stubs, _finding(run_id, key, review))


class Stubs:
    """Looks like one stub with the RPCs of all four services, because a plan runs against a single stub."""

    def __init__(self, client: Any, timeout: float | None) -> None:
        self._client = client
        self._timeout = timeout

    def __getattr__(self, method: str) -> Any:
        if method not in _OTHER_STUBS:
            return getattr(self._client.trajectory, method)
        return functools.partial(getattr(getattr(self._client, _OTHER_STUBS[method]), method), timeout=self._timeout)


def _steps(run_id: str) -> Plan[RunExplanation, None]:
    run = yield from get_run(run_id)
    yield Emit(
        [RunExplanation(run, steps=(yield from all_pages("ListSteps", pb.ListStepsRequest(run_id=run_id), "steps")))]
    )


def _costs(run_id: str) -> Plan[RunExplanation, None]:
    yield Emit([(yield from _with_children(run_id))])


def _with_children(run_id: str) -> Plan[Any, RunExplanation]:
    run = yield from get_run(run_id)
    page = yield Unary("ListRuns", pb.ListRunsRequest(parent_run_id=run_id, page_size=_PAGE_SIZE))
    found = RunExplanation(run, children=page.runs[::-1])
    if found.children:
        whole_tree = call_once("SummarizeUsage", pb.SummarizeUsageRequest(run_id=run_id, include_descendants=True))
        summed = yield from _optional(found.unavailable, "total", whole_tree)
        found.total = summed.total if summed else None
    return found


def _run(run_id: str, with_steps: bool, whole: bool, replies: bool) -> Plan[RunExplanation, None]:
    found = yield from _with_children(run_id)
    run = found.run
    if is_imported := _imported_runs.is_imported(run):
        yield from _add_imported_outcome(found)
    else:
        found.review = yield from _optional(found.unavailable, "review", review_of(run))
        if run.execution_id and run.termination not in (TERMINATION_UNSPECIFIED, TERMINATION_COMPLETED):
            found.error = (yield from _optional(found.unavailable, "error", _error(run))) or ""
    if with_steps:
        steps = yield from all_pages("ListSteps", pb.ListStepsRequest(run_id=run_id), "steps")
        found.steps = [step for step in steps if not (is_imported and step.step_id == _imported_runs.OUTCOME_STEP_ID)]
        found.calls = yield from all_pages("ListObservations", pb.ListObservationsRequest(run_id=run_id), "calls")
    if not run.erased:
        yield from _add_texts(found, whole, replies)
    yield Emit([found])


def _add_imported_outcome(found: RunExplanation) -> Plan[Any, None]:
    output = yield from if_found(_read_step(found.run, _imported_runs.OUTCOME_STEP_ID, pb.STEP_PART_OUTPUT))
    _imported_runs.restore_outcome(found, output or "")


def _error(run: Run) -> Plan[Any, str]:
    execution = (yield Unary("GetExecution", GetExecutionRequest(execution_id=run.execution_id))).execution
    # An execution's error is about its last turn.
    return str(execution.error.message) if run.run_id in execution.run_ids[-1:] else ""


def _add_texts(found: RunExplanation, whole: bool, replies: bool) -> Plan[Any, None]:
    run, calls = found.run, found.model_calls
    if calls and all(step.kind != STEP_KIND_PROMPT for step in found.steps):
        found.first_messages = message_list((yield from _recorded(run, calls[0], pb.STEP_PART_MESSAGES)))
    if whole:
        yield from complete_texts(run, found.steps)
    if replies and run.traced:
        for steps, reply in zip(calls, (yield from recorded_for_each(run, calls, pb.STEP_PART_REPLY)), strict=True):
            found.replies[steps[0].call_id] = message_list(reply)


def complete_texts(run: Run, steps: Sequence[Step]) -> Plan[Any, None]:
    """Replaces each step's cut input and output with the whole text, from the trajectory service or the session."""
    for text in (yield from restore_recorded_texts(run, steps, "input", "output")):
        text.truncated |= bool(text.entry_id)
    texts = (text for step in steps for text in (step.input, step.output))
    in_session = [text for text in texts if text.truncated and text.entry_id and run.session_id]
    entries = yield from _entries_among(run.session_id, {text.entry_id for text in in_session})
    by_id = {entry.entry_id: entry for entry in entries}
    for text in in_session:
        if entry := by_id.get(text.entry_id):
            text.text, text.truncated, text.cut_by_writer = text_of(entry), False, False


def restore_recorded_texts(run: Run, steps: Sequence[Step], *fields: str) -> Plan[Any, list[StepText]]:
    """Replaces the previews in these fields of listed steps with all that was recorded. Returns those texts."""
    restored = []
    for name in fields:
        previews: dict[str, StepText] = {step.step_id: getattr(step, name) for step in steps}
        cut = [step_id for step_id, text in previews.items() if text.size_bytes > len(text.text.encode())]
        for step_id, whole in (yield from _step_texts(run, cut, _TEXT_PARTS[name])).items():
            restored.append(text := previews[step_id])
            text.text, text.truncated = whole, text.cut_by_writer
    return restored


def _entries_among(session_id: str, entry_ids: set[str]) -> Plan[Any, list[Entry]]:
    """Returns whole entries of a session, among which are those with these ids that it still has."""
    if len(entry_ids) > _ENTRIES_READ_SINGLY:
        return (yield from _whole_entries(ListEntriesRequest(session_id=session_id)))
    entries: list[Entry] = []
    for entry_id in entry_ids:
        request = ListEntriesRequest(session_id=session_id, start_entry_id=entry_id, page_size=1)
        if page := (yield from if_found(_sans_io.call("ListEntries", request))):
            entries += page.entries
    for entry in entries:
        yield from _session_reads.fetch_content(session_id, entry.parts)
    return entries


def _input(run_id: str, step_id: str, whole: bool) -> Plan[ModelInput, None]:
    run, steps = yield from _model_call(run_id, step_id)
    yield Emit([(yield from input_of(run, steps, whole=whole))])


def input_of(run: Run, steps: Sequence[Step], *, whole: bool) -> Plan[Any, ModelInput]:
    """Like `Explainer.input`, for a call whose steps are at hand."""
    found = ModelInput(run, step := steps[0])
    if run.execution_id and step.call_id and not (run.traced or run.erased):
        request = ReadModelRequestRequest(run_id=run.run_id, call_id=step.call_id)
        if parts := (yield from _optional(found.unavailable, "json", read_stream_once("ReadModelRequest", request))):
            found.json, found.digest, found.is_exact = "".join(p.json for p in parts), parts[0].digest, parts[0].exact
    if not (found.json or run.erased):
        found.json = yield from _recorded(run, steps, pb.STEP_PART_MESSAGES)
        if _imported_runs.is_imported(run):
            _imported_runs.restore_request(found)
    if not (found.json or run.erased) and step.messages.entry_id and run.session_id:
        yield from _optional(found.unavailable, "entries", _add_earlier_entries(found, whole))
    return found


def _add_earlier_entries(found: ModelInput, whole: bool) -> Plan[Any, None]:
    request = ListEntriesRequest(
        session_id=found.run.session_id,
        start_entry_id=found.step.messages.entry_id,
        newest_first=True,
        page_size=_NEARBY,
    )
    if whole:
        found.entries = (yield from _whole_entries(request))[::-1]
    else:
        page = yield Unary("ListEntries", request)
        found.entries, found.has_earlier_entries = page.entries[::-1], bool(page.next_page_token)


def _reply(run_id: str, step_id: str, whole: bool) -> Plan[ModelReply, None]:
    run, steps = yield from _model_call(run_id, step_id)
    yield Emit([(yield from reply_of(run, steps, whole=whole))])


def reply_of(run: Run, steps: Sequence[Step], *, whole: bool) -> Plan[Any, ModelReply]:
    """Like `Explainer.reply`, for a call whose steps are at hand."""
    steps = [copy.copy(each) for each in steps]
    found, step = ModelReply(), steps[0]
    if step.messages.entry_id and run.session_id and not (step.failed or run.erased):
        found.entries = (yield from _optional(found.unavailable, "entries", _reply_entries(run, step))) or ()
    if not run.erased:
        found.json = yield from _recorded(run, steps, pb.STEP_PART_REPLY)
        yield from complete_texts(run, steps if whole and not found.json else ())
    found.text = next((each.output.text for each in steps if each.output.text), "")
    return found


def _reply_entries(run: Run, step: Step) -> Plan[Any, list[Entry]]:
    """A model's reply directly follows the last entry that the model was sent."""
    request = ListEntriesRequest(session_id=run.session_id, start_entry_id=step.messages.entry_id, page_size=_NEARBY)
    following = (yield Unary("ListEntries", request)).entries[1:]
    return list(itertools.takewhile(lambda entry: entry.kind in MODEL_OUTPUT, following))


def review_of(run: Run) -> Plan[Any, GetPublicationResponse | None]:
    if _imported_runs.is_imported(run):
        yield from _add_imported_outcome(imported := RunExplanation(run))
        return imported.review
    if run.replay_id and run.pull_request:
        replayed: GetReplayedReviewResponse = yield from call_once(
            "GetReplayedReview", GetReplayedReviewRequest(run_id=run.run_id)
        )
        return replayed.review
    receipts = [each for each in run.receipts if each.kind == PUBLICATION_KIND_ASSESSMENT]
    # A run gets a receipt only when its publication has ended, which may wait hours for an approval.
    if not receipts and run.task_id:
        request = ListTaskPublicationsRequest(task_id=run.task_id, kind=PUBLICATION_KIND_ASSESSMENT)
        listed = yield from all_pages("ListTaskPublications", request, "publications")
        receipts = [each.receipt for each in listed if each.run_id == run.run_id]
    if not receipts:
        return None
    review: GetPublicationResponse = yield from call_once(
        "GetPublication", GetPublicationRequest(publication_id=receipts[0].publication_id)
    )
    return review


def _finding(run_id: str, key: str, review: GetPublicationResponse | None) -> Plan[FindingExplanation | None, None]:
    run = yield from get_run(run_id)
    review = review or (yield from if_found(review_of(run)))
    if review is None and run.parent_run_id and (parent := (yield from if_found(get_run(run.parent_run_id)))):
        run, review = parent, (yield from if_found(review_of(parent)))
    finding = next((each for each in review.assessment.findings if each.key == key), None) if review else None
    if not (review and finding):
        yield Emit([None])
        return
    made_in = finding.origin.run_id or run.run_id
    step = yield from if_found(_origin_step(run, made_in, finding.origin.call_id))
    yield Emit([FindingExplanation(finding, review, made_in if step else run.run_id, step)])


def _origin_step(submitter: Run, run_id: str, call_id: str) -> Plan[Any, Step | None]:
    # An agent names the origin, and only the record shows whether that run is really its child.
    if run_id != submitter.run_id and (yield from get_run(run_id)).parent_run_id != submitter.run_id:
        return None
    if not call_id:
        return (yield from _submitting_step(run_id))
    return next(iter((yield from _other_model_steps(run_id, Step(call_id=call_id)))), None)


def _review_step(run_id: str) -> Plan[Step | None, None]:
    yield Emit([(yield from _submitting_step(run_id))])


def _submitting_step(run_id: str) -> Plan[Any, Step | None]:
    request = pb.ListStepsRequest(run_id=run_id, newest_first=True, page_size=_NEARBY)
    for _ in range(_STEPS_SEARCHED // _NEARBY):
        page = yield Unary("ListSteps", request)
        for step in page.steps:
            if step.kind == STEP_KIND_TOOL_CALL and step.name.endswith(SUBMIT_REVIEW) and not step.failed:
                return next(iter((yield from _other_model_steps(run_id, step))), step)
        if not page.next_page_token:
            break
        request.page_token = page.next_page_token
    return None


def get_run(run_id: str) -> Plan[Any, Run]:
    run: Run = (yield Unary("GetRun", pb.GetRunRequest(run_id=run_id))).run
    return run


def _model_call(run_id: str, step_id: str) -> Plan[Any, tuple[Run, list[Step]]]:
    """Returns the run, and the step followed by any other spans that describe the same model call."""
    run = yield from get_run(run_id)
    step = (yield Unary("GetStep", pb.GetStepRequest(run_id=run_id, step_id=step_id))).step
    return run, [step, *((yield from _other_model_steps(run_id, step)) if run.traced else ())]


def _other_model_steps(run_id: str, step: Step) -> Plan[Any, list[Step]]:
    request = pb.ListStepsRequest(run_id=run_id, call_id=step.call_id, page_size=_NEARBY)
    steps = (yield Unary("ListSteps", request)).steps if step.call_id else ()
    return [each for each in steps if each.kind == STEP_KIND_MODEL_CALL and each.step_id != step.step_id]


def _recorded(run: Run, steps: Sequence[Step], part: pb.StepPart.ValueType) -> Plan[Any, str]:
    return (yield from recorded_for_each(run, [steps], part))[0]


def recorded_for_each(run: Run, calls: Sequence[Sequence[Step]], part: pb.StepPart.ValueType) -> Plan[Any, list[str]]:
    """Returns the fullest recording of each call's messages. Of several spans for one call, often only one has them."""
    texts = yield from _step_texts(run, [step.step_id for steps in calls for step in steps], part)
    return [_fullest([texts.get(step.step_id, "") for step in steps]) for steps in calls]


def _fullest(texts: Sequence[str]) -> str:
    return texts[0] if len(texts) == 1 else max(texts, key=lambda text: len(message_list(text)))


def _step_texts(run: Run, step_ids: Sequence[str], part: pb.StepPart.ValueType) -> Plan[Any, dict[str, str]]:
    """Returns one text of each of these steps in full, by step id."""
    if len(step_ids) == 1:
        # A stream takes one call, whatever the text's size.
        return {step_ids[0]: (yield from _read_step(run, step_ids[0], part))}
    texts = {}
    for start in range(0, len(step_ids), _STEP_IDS_PER_REQUEST):
        some = step_ids[start : start + _STEP_IDS_PER_REQUEST]
        request = pb.ListStepTextsRequest(run_id=run.run_id, step_ids=some, part=part)
        for each in (yield from all_pages("ListStepTexts", request, "texts")):
            texts[each.step_id] = (yield from _read_step(run, each.step_id, part)) if each.too_large else each.text
    return texts


def _read_step(run: Run, step_id: str, part: pb.StepPart.ValueType) -> Plan[Any, str]:
    request = pb.ReadStepRequest(run_id=run.run_id, step_id=step_id, part=part)
    chunks = yield from read_stream_once("ReadStep", request)
    return b"".join(chunk.data for chunk in chunks).decode()


def _whole_entries(request: ListEntriesRequest) -> Plan[Any, list[Entry]]:
    entries: list[Entry] = yield from all_pages("ListEntries", request, "entries", _sans_io.call)
    for entry in entries:
        yield from _session_reads.fetch_content(request.session_id, entry.parts)
    return entries


def _optional(unavailable: dict[str, WakelineError], name: str, plan: Plan[Any, T]) -> Plan[Any, T | None]:
    """Returns None if the plan fails. A missing record is not noted in `unavailable`."""
    try:
        return (yield from if_found(plan))
    except WakelineError as error:
        unavailable[name] = error
        return None


def if_found(plan: Plan[Any, T]) -> Plan[Any, T | None]:
    try:
        return (yield from plan)
    except (NotFound, InvalidArgument):
        return None


def all_pages(
    method: str, request: Any, field: str, call: Callable[..., Plan[Any, Any]] = call_once
) -> Plan[Any, list[Any]]:
    items: list[Any] = []
    yield from each_page(method, request, lambda page: items.extend(getattr(page, field)), call)
    return items


def each_page(
    method: str, request: Any, receive: Callable[[Any], None], call: Callable[..., Plan[Any, Any]] = call_once
) -> Plan[Any, None]:
    request.page_size = _PAGE_SIZE
    while True:
        receive(page := (yield from call(method, request)))
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
