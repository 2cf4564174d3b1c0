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


def is_priced(agents: Agents, model: ModelChoice) -> bool:
    try:
        check_priced(agents, model)
    except ModelUnpriced:
        return False
    return True


def estimate(agents: Agents, model: ModelChoice, input_tokens: int, output_tokens: int, *, calls: int) -> Decimal:
    """Prices the tokens of several calls together, with none cached, at the rates of a call of their average size."""
    rates = _rates(agents, model, input_tokens // calls)
    amount = rates.charge(Tally(input=input_tokens, output=output_tokens))["cost"] + (calls - 1) * rates.request
    return Decimal(amount).scaleb(-MONEY_PLACES)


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
