"""Enforces a run's limits on model calls, tokens and cost, its replay's cost limit and the daily budget."""

from wakeline._usage_tally import CACHE_WRITE_1H, TOKENS, Tally
from wakeline.type.v1 import termination_pb2
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_runtime.config import pricing
from wakeline_runtime.config.agents_schema import Agents, ModelChoice, Profile
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.replays import reasons
from wakeline_runtime.store import quotas, replays
from wakeline_runtime.turn.store import TurnStore


class Limits:
    def __init__(self, store: TurnStore, agents: Agents, profile: Profile) -> None:
        self._store = store
        self._agents = agents
        self._profile = profile
        self._model = ModelChoice(store.state.run.provider, store.state.run.model)
        self._replay_id = store.state.execution.replay_id
        limits = agents.limits(store.lease.tenant)
        self._budget = limits.budget_for_replays if self._replay_id else limits.daily_budget
        self._counts_cost = self._budget is not None or profile.max_cost is not None
        if self._counts_cost:
            pricing.check_priced(agents, self._model)
        elif self._replay_id:
            self._counts_cost = pricing.is_priced(agents, self._model)

    async def check(self) -> None:
        self.check_profile()
        await self.check_shared()

    async def check_shared(self) -> None:
        """Checks the limits that other runs count against too."""
        if self._replay_id:
            await self._check_replay()
        if self._budget is not None and await self._store.read(quotas.spent_today) >= self._budget:
            message = f"The tenant has spent its budget of ${self._budget} for the day, in UTC."
            message = reasons.BUDGET_SPENT.message if self._replay_id else message
            raise TurnFailed("BUDGET_SPENT", message, termination=termination_pb2.TERMINATION_COST_LIMIT)

    async def _check_replay(self) -> None:
        # The cost of the run's last call may not be committed yet.
        await self._store.commit()
        replay = await self._store.read(lambda tx: replays.replays.find(tx, replay_id=self._replay_id))
        if replay and replay.max_cost is not None:
            pricing.check_priced(self._agents, self._model)
        if replay and replay.has_reached_cost_limit:
            raise TurnFailed(
                "COST_LIMIT", reasons.COST_LIMIT.message, termination=termination_pb2.TERMINATION_COST_LIMIT
            )

    def check_profile(self) -> None:
        used, profile = self._store.shared_usage, self._profile
        if used.model_calls >= profile.max_model_calls:
            calls = "model call" if profile.max_model_calls == 1 else "model calls"
            raise _limit_reached("STEP_LIMIT", f"made the {profile.max_model_calls} {calls}")
        if profile.max_tokens is not None and used.tokens >= profile.max_tokens:
            raise _limit_reached("TOKEN_LIMIT", f"used the {profile.max_tokens} tokens")
        if profile.max_cost is not None and used.cost >= profile.max_cost:
            raise _limit_reached("COST_LIMIT", f"spent the ${profile.max_cost}")

    def count(self, usage: Usage, *, estimate: tuple[int, int], service_tier: str = "") -> None:
        """Adds a call's tokens and cost to the run. The estimate is used where the provider reported no usage."""
        reported = {name: getattr(usage, name).value for name in TOKENS if getattr(usage, name).known}
        tokens = Tally.of(
            {"input": estimate[0], "output": estimate[1], CACHE_WRITE_1H: usage.cache_write_1h, **reported}
        )
        self._store.state.add_tokens(tokens["input"] + tokens["output"])
        if self._counts_cost:
            cost = pricing.cost(self._agents, self._model, tokens, service_tier)
            self._store.state.add_cost(cost)
            if self._replay_id:
                self._store.add_write(lambda tx: replays.add_cost(tx, self._replay_id, cost))
            if self._budget is not None:
                self._store.add_write(lambda tx: quotas.add_spending(tx, cost))


def _limit_reached(limit: str, what: str) -> TurnFailed:
    termination = termination_pb2.Termination.Value(f"TERMINATION_{limit}")
    return TurnFailed(limit, f"The run {what} that its profile allows.", termination=termination)
