"""Reads the records that comparisons are made of. A replay's runs are read in concurrent batches."""

import time
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import grpc

from wakeline import _explain
from wakeline._comparison.replay_comparison import ReplayComparison
from wakeline._comparison.run_comparison import ComparedRun, RunComparison
from wakeline._comparison.totals import ReplayedRun
from wakeline._errors import InvalidArgument, NotFound
from wakeline._explain import all_pages, each_page, get_run, if_found
from wakeline._explanations import RunExplanation
from wakeline._imported_runs import is_imported
from wakeline._sans_io import Emit, Pause, Plan, Together, Unary, retrying
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse, ListRunReviewsRequest
from wakeline.runtime.v1 import replay_pb2 as pb
from wakeline.trajectory.v1.feedback_pb2 import BatchListFeedbackRequest, Feedback
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, STEP_KIND_PROMPT, STEP_KIND_TOOL_CALL, Run, Step
from wakeline.trajectory.v1.service_pb2 import (
    REPLAY_FILTER_INCLUDE,
    BatchListStepsRequest,
    BatchListStepsResponse,
    ListRunsRequest,
)

WAIT_SECONDS = 30
_POLL_SECONDS = 0.25
# The findings stand for what these calls say, and a replay publishes nothing.
_PUBLISHING_TOOLS = (*_explain.SUBMIT_REVIEW, "begin_review")
# A request may name 100 runs.
_PAIRS_PER_BATCH = 50
# A batch's steps are in memory together, so long runs make smaller batches.
_STEPS_PER_BATCH = 2000


class _Pair(NamedTuple):
    original: Run
    run: Run
    divergences: Sequence[pb.Divergence]


def compare_runs(run_id: str, original_run_id: str) -> Plan[RunComparison, None]:
    run = yield from get_run(run_id)
    if not (original_run_id or run.source_run_id):
        message = f"The run {run_id} does not repeat another, so name the original to compare it with."
        raise InvalidArgument(message, code=grpc.StatusCode.INVALID_ARGUMENT, reason="ORIGINAL_REQUIRED")
    original = yield from get_run(original_run_id or run.source_run_id)
    listed = None
    if original.run_id == run.source_run_id:
        request = pb.ListReplayRunsRequest(replay_id=run.replay_id, source_run_id=original.run_id)
        listed = yield from if_found(all_pages("ListReplayRuns", request, "runs"))
    compared = yield from _compare_batch([_Pair(original, run, listed[0].divergences if listed else ())])
    if not compared:
        raise NotFound("One of the runs has been deleted.", code=grpc.StatusCode.NOT_FOUND, reason="RUN_NOT_FOUND")
    yield Emit(compared.values())


def compare_replay(replay_id: str, wait: float) -> Plan[ReplayComparison, None]:
    yield Emit([(yield from retrying(lambda: _compare_replay(replay_id, wait), wait))])


def _compare_replay(replay_id: str, wait: float) -> Plan[Any, ReplayComparison]:
    replay = (yield Unary("GetReplay", pb.GetReplayRequest(replay_id=replay_id))).replay
    listed = yield from all_pages("ListReplayRuns", pb.ListReplayRunsRequest(replay_id=replay_id), "runs")
    completed = [each for each in listed if each.status == pb.REPLAY_RUN_STATUS_COMPLETED]
    runs = yield from _whole_records([each.run_id for each in completed], wait)
    originals = yield from _records([each.source_run_id for each in completed])
    pairs = [
        _Pair(originals[each.source_run_id], runs[each.run_id], each.divergences)
        for each in completed
        if each.source_run_id in originals and each.run_id in runs
    ]
    compared = ChainMap(*(yield Together([_compare_batch(batch) for batch in _in_batches(pairs)])))
    return ReplayComparison(replay, [ReplayedRun(each, compared.get(each.run_id)) for each in listed])


def _whole_records(run_ids: Sequence[str], wait: float) -> Plan[Any, dict[str, Run]]:
    """Returns the runs whose record is whole. Records travel as events, so it waits for the last ones."""
    deadline, whole = time.monotonic() + wait, dict[str, Run]()
    while True:
        found = yield from _records([each for each in run_ids if each not in whole])
        whole |= {run_id: run for run_id, run in found.items() if run.termination and not run.missing_steps}
        if len(whole) == len(run_ids) or time.monotonic() >= deadline:
            return whole
        yield Pause(_POLL_SECONDS)


def _records(run_ids: Sequence[str]) -> Plan[Any, dict[str, Run]]:
    request = ListRunsRequest(run_ids=run_ids, replays=REPLAY_FILTER_INCLUDE)
    return {run.run_id: run for run in ((yield from all_pages("ListRuns", request, "runs")) if run_ids else ())}


def _in_batches(pairs: Sequence[_Pair]) -> Iterator[list[_Pair]]:
    batch, steps = list[_Pair](), 0
    for pair in pairs:
        batch.append(pair)
        steps += pair.original.step_count + pair.run.step_count
        if len(batch) == _PAIRS_PER_BATCH or steps >= _STEPS_PER_BATCH:
            yield batch
            batch, steps = [], 0
    if batch:
        yield batch


def _compare_batch(batch: Sequence[_Pair]) -> Plan[Any, dict[str, RunComparison]]:
    """Returns each pair's comparison, by the id of its second run. It leaves out a pair with a run that is gone."""
    request = BatchListFeedbackRequest(run_ids=[pair.original.run_id for pair in batch])
    feedback = defaultdict[str, list[Feedback]](list)
    for each in reversed((yield from all_pages("BatchListFeedback", request, "feedback"))):
        feedback[each.run_id].append(each)
    read = yield from _read_all({run.run_id: run for pair in batch for run in (pair.original, pair.run)})
    return {
        run.run_id: RunComparison(read[original.run_id], read[run.run_id], feedback[original.run_id], divergences)
        for original, run, divergences in batch
        if original.run_id in read and run.run_id in read
    }


def _read_all(runs: Mapping[str, Run]) -> Plan[Any, dict[str, ComparedRun]]:
    """Reads what is compared of these runs. One that has been deleted since it was listed is left out."""
    readable = [run for run in runs.values() if not run.erased]
    steps, reviews = (yield from _steps(readable)), (yield from _reviews(readable))
    read = {run.run_id: ComparedRun(run) for run in runs.values() if run.erased}
    for run in readable:
        is_deleted = run.step_count and run.run_id not in steps
        if not is_deleted and (found := (yield from if_found(_read(run, steps[run.run_id], reviews.get(run.run_id))))):
            read[run.run_id] = found
    return read


def _steps(runs: Sequence[Run]) -> Plan[Any, defaultdict[str, list[Step]]]:
    """Returns each run's steps. Only the texts that are compared are kept, so a page is freed once it has been read."""
    steps = defaultdict[str, list[Step]](list)

    def receive(page: BatchListStepsResponse) -> None:
        for listed in page.steps:
            steps[listed.run_id].append(_without_unused_text(listed.step))

    if runs:
        yield from each_page("BatchListSteps", BatchListStepsRequest(run_ids=[run.run_id for run in runs]), receive)
    return steps


def _without_unused_text(step: Step) -> Step:
    kept = Step(step_id=step.step_id, kind=step.kind, name=step.name, failed=step.failed)
    if step.kind == STEP_KIND_MODEL_CALL:
        kept.MergeFrom(Step(call_id=step.call_id, output=step.output))
    elif step.kind in (STEP_KIND_TOOL_CALL, STEP_KIND_PROMPT):
        kept.input.CopyFrom(step.input)
    return kept


def _reviews(runs: Sequence[Run]) -> Plan[Any, dict[str, GetPublicationResponse | None]]:
    request = ListRunReviewsRequest(run_ids=[run.run_id for run in runs if _may_have_review(run)])
    listed = (yield from all_pages("ListRunReviews", request, "reviews")) if request.run_ids else ()
    reviews = {each.run_id: each.review for each in listed}
    for run in filter(is_imported, runs):
        reviews[run.run_id] = yield from _explain.review_of(run)
    return reviews


def _may_have_review(run: Run) -> bool:
    return bool(run.task_id or run.receipts or (run.replay_id and run.pull_request))


def _read(run: Run, steps: Sequence[Step], review: GetPublicationResponse | None) -> Plan[Any, ComparedRun]:
    calls = [
        step
        for step in steps
        if step.kind == STEP_KIND_TOOL_CALL and not (review and step.name.endswith(_PUBLISHING_TOOLS))
    ]
    reply = Step() if review else _last_reply(run, steps)
    yield from _explain.complete_texts(run, [*calls, reply])
    said = reply.output.text if reply.step_id and not reply.output.truncated else None
    prompt = next((step.input.text for step in steps if step.kind == STEP_KIND_PROMPT), "")
    return ComparedRun(run, prompt, review.assessment.summary if review else said, calls, review)


def _last_reply(run: Run, steps: Sequence[Step]) -> Step:
    """Returns the id and output of the last model call's step, or an empty step if its reply was not recorded."""
    for step in next(reversed(RunExplanation(run, steps=steps).model_calls), ()):
        # Only the runtime is known to record every reply, so that no text means that the model said nothing.
        if step.output.text or step.output.entry_id or (run.execution_id and not run.traced):
            return Step(step_id=step.step_id, output=step.output)
    return Step()
