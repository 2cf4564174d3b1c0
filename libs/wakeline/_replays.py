"""Estimates, starts, follows, lists, cancels and deletes replays."""

import uuid
from collections.abc import Iterable
from decimal import Decimal
from typing import TypedDict

from wakeline._errors import DeadlineExceeded, Unavailable, WakelineError
from wakeline._execution_reads import FAILOVER_SECONDS
from wakeline._sans_io import Backoff, Emit, Pause, Plan, Unary, call, pages
from wakeline.runtime.v1 import replay_pb2 as pb
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest

MAX_RUNS = 1000
_FIRST_POLL_SECONDS = 0.1
_LONGEST_POLL_SECONDS = 1


class ReplayOptions(TypedDict, total=False):
    """The optional arguments of `Client.start_replay`, which describes them."""

    replay_id: str
    model: str
    effort: str
    mcp_mode: str
    concurrency: int
    owner: str


def estimate(run_ids: str | Iterable[str], profile: str, model: str) -> Plan[pb.EstimateReplayResponse, None]:
    request = pb.EstimateReplayRequest(run_ids=_listed(run_ids), profile=profile, model=model)
    yield Emit([(yield from call("EstimateReplay", request))])


def matching(request: ListRunsRequest, most: int) -> Plan[list[str], None]:
    """Emits the ids of the latest runs that match. A subrun stands for its root, since only a whole run is replayed."""
    found: dict[str, None] = {}
    request.page_size = most
    while True:
        page = yield Unary("ListRuns", request)
        found |= dict.fromkeys(run.root_run_id or run.run_id for run in page.runs)
        if len(found) >= most or not page.next_page_token:
            yield Emit([list(found)[:most]])
            return
        request.page_token = page.next_page_token


def start(
    run_ids: str | Iterable[str], profile: str, max_cost: Decimal | float | str | None, options: ReplayOptions
) -> Plan[pb.Replay, None]:
    request = pb.CreateReplayRequest(run_ids=_listed(run_ids), profile=profile, **options)
    request.replay_id = request.replay_id or uuid.uuid4().hex
    if max_cost is not None:
        request.max_cost = max_cost if isinstance(max_cost, str) else f"{Decimal(str(max_cost)):f}"
    yield Emit([(yield from call("CreateReplay", request)).replay])


def watch(replay_id: str) -> Plan[pb.Replay, None]:
    backoff, pause, last = Backoff(FAILOVER_SECONDS), _FIRST_POLL_SECONDS, None
    while True:
        try:
            replay = (yield Unary("GetReplay", pb.GetReplayRequest(replay_id=replay_id))).replay
        except DeadlineExceeded as error:
            yield backoff.next_pause(Unavailable(error.message, code=error.code))
        except WakelineError as error:
            yield backoff.next_pause(error)
        else:
            backoff.reset()
            if replay != last:
                yield Emit([last := replay])
            if replay.status != pb.REPLAY_STATUS_RUNNING:
                return
            yield Pause(pause)
            pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)


def listed(owner: str, profile: str) -> Plan[pb.Replay, None]:
    return pages("ListReplays", pb.ListReplaysRequest(owner=owner, profile=profile), "replays")


def cancel(replay_id: str) -> Plan[pb.Replay, None]:
    yield Emit([(yield from call("CancelReplay", pb.CancelReplayRequest(replay_id=replay_id))).replay])


def delete(replay_id: str) -> Plan[None, None]:
    yield from call("DeleteReplay", pb.DeleteReplayRequest(replay_id=replay_id))
    yield Emit([None])


def _listed(run_ids: str | Iterable[str]) -> list[str]:
    return [run_ids] if isinstance(run_ids, str) else list(run_ids)
