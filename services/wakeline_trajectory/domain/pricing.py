"""What a model call cost."""

from datetime import UTC
from decimal import Decimal, localcontext

import genai_prices

from wakeline.trajectory.v1.observation_pb2 import CallEvent, ModelCall
from wakeline.type.v1.usage_pb2 import Price
from wakeline_trajectory.domain.calls import terminal_event
from wakeline_trajectory.domain.tally import EXACT, TOKENS

_MILLION = 1_000_000


def cost_of(call: ModelCall) -> Decimal | None:
    """In US dollars, for the tokens that are known. None if there are none, or the model has no price."""
    event = terminal_event(call)
    if event is None or not (event.usage.input.known or event.usage.output.known):
        return None
    counts = {name: getattr(event.usage, name) for name in TOKENS}
    tokens = {name: count.value if count.known else 0 for name, count in counts.items()}
    # Input includes what the cache served and took, even where a writer's counts say otherwise.
    tokens["input"] = max(tokens["input"], tokens["cached"] + tokens["cache_write"])
    return _at_price(call.price, tokens) if call.HasField("price") else _at_public_price(event, tokens)


def _at_price(price: Price, tokens: dict[str, int]) -> Decimal:
    with localcontext(EXACT):
        return (
            (tokens["input"] - tokens["cached"] - tokens["cache_write"]) * Decimal(price.input)
            + tokens["cached"] * Decimal(price.cached or price.input)
            + tokens["cache_write"] * Decimal(price.cache_write or price.input)
            + tokens["output"] * Decimal(price.output)
        ) / _MILLION


def _at_public_price(event: CallEvent, tokens: dict[str, int]) -> Decimal | None:
    """From the prices that ship with `genai-prices`, as they stood at the time of the call."""
    usage = genai_prices.Usage(
        input_tokens=tokens["input"],
        output_tokens=tokens["output"],
        cache_read_tokens=tokens["cached"],
        cache_write_tokens=tokens["cache_write"],
    )
    # A backend may have any name. If it is no known provider's, the model's name alone decides.
    for provider in (event.backend or None, None):
        try:
            return genai_prices.calc_price(
                usage, event.model, provider_id=provider, genai_request_timestamp=event.time.ToDatetime(UTC)
            ).total_price
        except (LookupError, ValueError):
            continue
    return None
