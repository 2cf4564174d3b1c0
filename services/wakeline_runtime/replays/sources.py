"""Looks up the runs that a caller wants replayed, says which cannot be, and estimates what the others would cost."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import wakeline
from wakeline._usage_tally import MONEY_PLACES, Tally
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_UNSPECIFIED
from wakeline.type.v1.usage_pb2 import Cost
from wakeline_chassis.services import TRAJECTORY
from wakeline_runtime.config import pricing
from wakeline_runtime.config.agents_schema import Agents, ModelChoice
from wakeline_runtime.errors import RunNotFound
from wakeline_runtime.executions.peer_errors import call_peer
from wakeline_runtime.replays import reasons


@dataclass(frozen=True, slots=True)
class Source:
    """A run that a caller wants replayed."""

    run: Run
    skip_reason: ExecutionError | None
    # None if the run is skipped, or if its tokens or the model's price are unknown.
    estimated_cost: Decimal | None

    @property
    def has_whole_usage(self) -> bool:
        return self.run.usage.total.complete and self.run.model_calls > 0


async def find(client: wakeline.AsyncClient, agents: Agents, model: ModelChoice, ids: Iterable[str]) -> list[Source]:
    """Returns each run once, in order. `client` must act for the caller: this is what checks that they may see them."""
    wanted = list(dict.fromkeys(ids))
    request, visible = ListRunsRequest(run_ids=wanted, page_size=len(wanted)), dict[str, Run]()
    while True:
        page = await call_peer(TRAJECTORY, client.trajectory.ListRuns(request), RunNotFound)
        visible |= {run.run_id: run for run in page.runs}
        if not page.next_page_token:
            break
        request.page_token = page.next_page_token
    if missing := [run_id for run_id in wanted if run_id not in visible]:
        others = f", and {len(missing) - 1:,} more" if missing[1:] else ""
        raise RunNotFound(f"No such run: {missing[0]}{others}")
    # Looking up a public price for each of a thousand runs would hold up the replica's turns.
    return await asyncio.to_thread(_assess, agents, model, [visible[run_id] for run_id in wanted])


def _assess(agents: Agents, model: ModelChoice, runs: Iterable[Run]) -> list[Source]:
    is_priced, found = pricing.is_priced(agents, model), []
    for run in runs:
        why, usage, cost = why_skipped(run), run.usage, None
        if is_priced and not why and usage.total.known and run.model_calls:
            cost = pricing.estimate(agents, model, usage.input.value, usage.output.value, calls=run.model_calls)
        found.append(Source(run, why, cost))
    return found


def why_skipped(run: Run) -> ExecutionError | None:
    """Says why a run cannot be replayed, as far as its header shows."""
    if run.erased:
        return reasons.SOURCE_ERASED
    if run.replay_id:
        return reasons.SOURCE_IS_REPLAY
    if run.root_run_id:
        return reasons.SOURCE_IS_SUBRUN
    if run.termination == TERMINATION_UNSPECIFIED:
        return reasons.SOURCE_NOT_ENDED
    # The runtime's own runs are read from their sessions. In any other, a missing step may be the one with the input.
    if (run.missing_steps or run.dropped_records) and not run.execution_id:
        return reasons.SOURCE_INCOMPLETE
    return None


def total_cost(agents: Agents, model: ModelChoice, sources: Sequence[Source]) -> Cost:
    replayed = (each for each in sources if not each.skip_reason)
    terms = (_term(each.estimated_cost, whole=each.has_whole_usage) for each in replayed)
    return _as_cost(agents, model, Tally.total(terms))


def partial_cost(agents: Agents, model: ModelChoice, amount: Decimal | None) -> Cost:
    return _as_cost(agents, model, _term(amount, whole=False))


def _term(amount: Decimal | None, *, whole: bool) -> Tally:
    units = None if amount is None else int(amount.scaleb(MONEY_PLACES))
    return Tally.figure("cost", units, whole=whole) + Tally.of({"cost_minimum": units or 0})


def _as_cost(agents: Agents, model: ModelChoice, tally: Tally) -> Cost:
    cost, provider = tally.cost(), agents.providers.get(model.provider)
    cost.simulated = bool(provider and provider.simulated)
    return cost
