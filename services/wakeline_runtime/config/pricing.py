"""Prices model calls in order to enforce cost limits. The trajectory service prices them again for reports."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from wakeline._usage_tally import MONEY_PLACES, Tally
from wakeline_runtime.config.agents_schema import Agents, ModelChoice
from wakeline_runtime.errors import ModelUnpriced

if TYPE_CHECKING:
    from wakeline_chassis.prices import Rates


def check_priced(agents: Agents, model: ModelChoice) -> None:
    _rates(agents, model, 0)


def cost(agents: Agents, model: ModelChoice, tokens: Tally, service_tier: str = "") -> Decimal:
    rates = _rates(agents, model, tokens["input"], service_tier)
    return Decimal(rates.charge(tokens)["cost"]).scaleb(-MONEY_PLACES)


def _rates(agents: Agents, model: ModelChoice, input_tokens: int, service_tier: str = "") -> "Rates":
    # The public prices take a while to load, and only a cost limit needs them.
    from wakeline_chassis.prices import PriceList, Rates

    if own := agents.providers[model.provider].price:
        return Rates.of(own.as_message())
    # If the service tier has no known price, use the standard price, so that the call still counts against the limits.
    for tier in (service_tier, ""):
        if public := PriceList(prices=[]).rates(model.provider, model.model, datetime.now(UTC), input_tokens, tier):
            return public
    raise ModelUnpriced(model)
