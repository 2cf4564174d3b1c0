"""What a call costs, for the limits. The trajectory service prices it again, for the record."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from wakeline._usage_tally import MONEY_PLACES, Tally
from wakeline_runtime.config.profiles import Agents, ModelChoice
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
    # A call in a tier with no known price must not escape the limits, so the standard price stands in for it.
    for tier in (service_tier, ""):
        if public := PriceList(prices=[]).rates(model.provider, model.model, datetime.now(UTC), input_tokens, tier):
            return public
    raise ModelUnpriced(model)
