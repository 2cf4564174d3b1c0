"""Exports tokens and cost as metrics, and announces when a tenant's spend for a day crosses its threshold."""

import sys
from collections import Counter as Sums
from collections.abc import Sequence
from datetime import UTC, date, timedelta

import structlog
from prometheus_client import Counter, Gauge
from sqlalchemy.ext.asyncio import AsyncConnection

from wakeline._ids_and_utf8 import is_name
from wakeline._usage_tally import MONEY_PLACES, TOKENS, Tally
from wakeline.trajectory.v1.events_pb2 import SpendThresholdCrossed
from wakeline_chassis import model_catalog
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.prices import PriceList
from wakeline_chassis.tenants import settings
from wakeline_trajectory.columnar.revision import UsageChange
from wakeline_trajectory.store import spend

log = structlog.get_logger()

# Writers choose their models' names, so `model` is the name in a price list, or else this.
_OTHER_MODEL = "other"
_COST = Counter("wakeline_model_cost_dollars", "The known cost of model calls.", ["model", "origin"])
_TOKENS = Counter("wakeline_model_tokens", "The reported tokens of model calls.", ["model", "origin", "kind"])
_TENANTS_OVER = Gauge("wakeline_tenants_over_spend_threshold", "Tenants that have crossed their threshold today.")


class SpendWatcher:
    def __init__(self, prices: PriceList) -> None:
        self._prices = prices
        # A counter cannot fall. When late spans lower a run's usage, the excess is taken off later increases.
        self._excess = Sums[tuple[str, str, str]]()

    async def add(self, tx: Transaction, changes: Sequence[UsageChange]) -> None:
        """Adds to the tenant's spend and to the metrics. The caller must hold the lock on the columnar tables."""
        await _check_threshold(tx, changes)
        for change in (change for change in changes if change.is_recent):
            labels = self._listed_name(change.model), "replay" if change.is_replay else "production"
            _COST.labels(*labels).inc(self._increase((*labels, "cost"), change.tally["cost"]) / 10**MONEY_PLACES)
            for kind in TOKENS:
                _TOKENS.labels(*labels, kind).inc(self._increase((*labels, kind), change.tally[kind]))

    def _increase(self, series: tuple[str, str, str], change: int) -> int:
        net = change - self._excess[series]
        self._excess[series] = max(0, -net)
        return max(0, net)

    def _listed_name(self, model: str) -> str:
        _, names = model_catalog.split_name(model.lower())
        for own in self._prices.prices:
            if any(own.applies([own.provider or ""], name, date.max, sys.maxsize) for name in names):
                return own.model
        listed = model_catalog.find("", model.lower()) if is_name(model) else None
        return listed.model.id if listed else _OTHER_MODEL


async def count_tenants_over_threshold(connection: AsyncConnection) -> None:
    _TENANTS_OVER.set(await spend.tenants_that_crossed_today(connection))


async def _check_threshold(tx: Transaction, changes: Sequence[UsageChange]) -> None:
    """Emits the event for today, or for yesterday if a run that began before midnight has spent more."""
    today = tx.now.astimezone(UTC).date()
    yesterday, costs = today - timedelta(days=1), Sums[date]()
    for change in changes:
        # Tomorrow's spend is kept too, since a writer's clock may be ahead.
        if abs((day := date.fromisoformat(change.day)) - today) <= timedelta(days=1):
            costs[day] += change.tally["cost"]
    if costs:
        await spend.add(tx, costs, keep_from=yesterday)
    if threshold := (await settings.read(tx)).daily_spend_threshold:
        days = [today, yesterday] if costs[yesterday] > 0 else [today]
        for day, cost in (await spend.mark_crossed(tx, days, int(threshold.scaleb(MONEY_PLACES)))).items():
            amount = Tally(cost=cost).cost().amount
            tx.emit(SpendThresholdCrossed(day=day.isoformat(), threshold=f"{threshold:f}", spend=amount))
            log.warning("spend_threshold_crossed", tenant=tx.tenant, day=day.isoformat())
