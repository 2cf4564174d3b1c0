"""Reads the records that comparisons are made of. A replay's runs are read concurrently."""

import time
from collections.abc import Sequence
from typing import Any

import grpc

from wakeline import _explain
from wakeline._comparison.replay_comparison import ReplayComparison
from wakeline._comparison.run_comparison import ComparedRun, RunComparison
from wakeline._comparison.totals import ReplayedRun
from wakeline._errors import InvalidArgument
from wakeline._explain import all_pages, get_run, if_found
from wakeline._explanations import RunExplanation
from wakeline._sans_io import Emit, Pause, Plan, Together, Unary, retrying
from wakeline.runtime.v1 import replay_pb2 as pb
from wakeline.trajectory.v1.feedback_pb2 import ListFeedbackRequest
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_PROMPT, STEP_KIND_TOOL_CALL, Run, Step
from wakeline.trajectory.v1.service_pb2 import REPLAY_FILTER_INCLUDE, ListRunsRequest, ListStepsRequest

WAIT_SECONDS = 30
_POLL_SECONDS = 0.25
# The findings stand for what these calls say, and a replay publishes nothing.
_PUBLISHING_TOOLS = (*_explain.SUBMIT_REVIEW, "begin_review")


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
    yield Emit([(yield from _compare(original, run, listed[0].divergences if listed else ()))])


def compare_replay(replay_id: str, wait: float) -> Plan[ReplayComparison, None]:
    yield Emit([(yield from retrying(lambda: _compare_replay(replay_id, wait), wait))])


def _compare_replay(replay_id: str, wait: float) -> Plan[Any, ReplayComparison]:
    replay = (yield Unary("GetReplay", pb.GetReplayRequest(replay_id=replay_id))).replay
    listed = yield from all_pages("ListReplayRuns", pb.ListReplayRunsRequest(replay_id=replay_id), "runs")
    completed = [each for each in listed if each.status == pb.REPLAY_RUN_STATUS_COMPLETED]
    runs = yield from _whole_records([each.run_id for each in completed], wait)
    originals = yield from _records([each.source_run_id for each in completed])
    plans = [_replayed(each, originals.get(each.source_run_id), runs.get(each.run_id)) for each in listed]
    return ReplayComparison(replay, (yield Together(plans)))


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


def _replayed(listed: pb.ReplayRun, original: Run | None, run: Run | None) -> Plan[Any, ReplayedRun]:
    if original is None or run is None:
        return ReplayedRun(listed)
    return ReplayedRun(listed, (yield from if_found(_compare(original, run, listed.divergences))))


def _compare(original: Run, run: Run, divergences: Sequence[pb.Divergence]) -> Plan[Any, RunComparison]:
    feedback = yield from all_pages("ListFeedback", ListFeedbackRequest(run_id=original.run_id), "feedback")
    return RunComparison((yield from _read(original)), (yield from _read(run)), feedback, divergences)


def _read(run: Run) -> Plan[Any, ComparedRun]:
    if run.erased:
        return ComparedRun(run)
    steps = yield from all_pages("ListSteps", ListStepsRequest(run_id=run.run_id), "steps")
    review = yield from if_found(_explain.review_of(run))
    calls = [
        Step(step_id=step.step_id, kind=step.kind, name=step.name, input=step.input, failed=step.failed)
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
