"""Prices model calls, using the operator's price list or else the public prices in `genai-prices`."""

import functools
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Context, Decimal
from typing import Annotated, NamedTuple, Self

from genai_prices.types import ModelInfo, Provider, TieredPrices
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictInt, model_validator

from wakeline._ids_and_utf8 import is_name
from wakeline._usage_tally import CACHE_WRITE_1H, MONEY_PLACES, Tally
from wakeline.type.v1.usage_pb2 import Price
from wakeline_chassis import model_catalog

_WIDE = Context(prec=60)
_PUBLIC_KEYS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "output_reasoning")
# The providers' words for the tier that list prices are for.
_STANDARD_TIERS = frozenset({"", "default", "standard", "standard_only", "auto", "on_demand", "unspecified"})
# The keys under which `genai-prices` names a service tier.
_TIER_KEYS = ("service_tier", "processing", "speed")
_OPENROUTER_VARIANTS = (":free", ":online", ":thinking", ":extended", ":nitro", ":floor", ":exacto")


class Rates(NamedTuple):
    """The price of one token of each kind, in the integer money units of `Tally`."""

    input: int
    output: int
    cached: int
    cache_write: int
    reasoning: int
    # None if it is not known.
    cache_write_1h: int | None = None
    request: int = 0

    @classmethod
    def per_million(
        cls,
        plain: Decimal,
        output: Decimal,
        cached: Decimal | None = None,
        cache_write: Decimal | None = None,
        cache_write_1h: Decimal | None = None,
        reasoning: Decimal | None = None,
    ) -> Self:
        """Builds rates from dollars per million tokens. Cache rates default to input's, and reasoning to output's."""
        given = ((plain, plain), (output, output), (cached, plain), (cache_write, plain), (reasoning, output))
        rates = cls(*(_units(usual if own is None else own, per=6) for own, usual in given))
        return rates if cache_write_1h is None else rates._replace(cache_write_1h=_units(cache_write_1h, per=6))

    @classmethod
    def of(cls, price: Price) -> Self:
        cache = (Decimal(rate) if rate else None for rate in (price.cached, price.cache_write, price.cache_write_1h))
        return cls.per_million(Decimal(price.input), Decimal(price.output), *cache)

    def charge(self, tokens: Tally) -> dict[str, int]:
        """Prices one call's tokens. Returns `Tally` counters: the cost, its lower bound, and whether it has gaps."""
        plain = max(0, tokens["input"] - tokens["cached"] - tokens["cache_write"])
        visible = max(0, tokens["output"] - tokens["reasoning"])
        amount = self.request + plain * self.input + visible * self.output
        minimum, complete = 0, not (tokens["input_gaps"] or tokens["output_gaps"])
        for rest, usual, kinds in (
            (plain, self.input, ("cached", "cache_write")),
            (visible, self.output, ("reasoning",)),
        ):
            amount += sum(tokens[kind] * getattr(self, kind) for kind in kinds)
            # Where a count is missing, any of the rest may have been of that kind, and billed at its rate.
            possible = {usual, *(getattr(self, kind) for kind in kinds if tokens[f"{kind}_gaps"])}
            minimum -= rest * (usual - min(possible))
            complete = complete and (not rest or len(possible) == 1)
        if self.cache_write_1h is not None:
            amount += tokens[CACHE_WRITE_1H] * (self.cache_write_1h - self.cache_write)
        elif tokens[CACHE_WRITE_1H] and self.cache_write:
            complete = False
        return {"cost": amount, "cost_minimum": amount + minimum, "cost_known": 1, "cost_gaps": int(not complete)}


def _name(value: str) -> str:
    if not is_name(value.strip().removesuffix("*")):
        raise ValueError("expected 1 to 128 ASCII letters, digits or ._:/@+-")
    return value.strip().lower()


def _tier(name: str) -> str:
    """Normalizes a service tier's name. The standard tier becomes the empty string, whatever a provider calls it."""
    # Vertex AI writes ON_DEMAND_PRIORITY.
    word = name.lower().removeprefix("on_demand_")
    return "" if word in _STANDARD_TIERS else word


Dollars = Annotated[Decimal, Field(ge=0, max_digits=24, decimal_places=12)]
Name = Annotated[str, AfterValidator(_name)]


class OperatorPrice(BaseModel):
    """One entry of the operator's price list, in US dollars per million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # A trailing `*` matches every model whose name has that prefix.
    model: Name
    provider: Name | None = None
    service_tier: Annotated[Name, AfterValidator(_tier)] = ""
    # The first day, in UTC, on which the price applies.
    since: date = Field(date.min, strict=True)
    # The price applies to all tokens of a call whose input has more than this many.
    above_input_tokens: StrictInt = Field(0, ge=0)
    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None

    def applies(self, providers: Sequence[str], model: str, day: date, input_tokens: int) -> bool:
        named = model.startswith(self.model[:-1]) if self.model.endswith("*") else model == self.model
        large_enough = not self.above_input_tokens or input_tokens > self.above_input_tokens
        return named and self.provider in (None, *providers) and self.since <= day and large_enough

    @property
    def precedence(self) -> tuple[bool, bool, int, date, int]:
        is_exact = not self.model.endswith("*")
        return self.provider is not None, is_exact, len(self.model), self.since, self.above_input_tokens


class PriceList(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # Required, so that a file that was emptied by accident does not pass for one without prices.
    prices: Sequence[OperatorPrice] = Field(max_length=2000)

    @model_validator(mode="after")
    def _unambiguous(self) -> Self:
        seen = set()
        for own in self.prices:
            if (key := (own.model, own.provider, own.service_tier, own.since, own.above_input_tokens)) in seen:
                raise ValueError(f"{own.model} has two prices for the same provider, service tier, day and size")
            seen.add(key)
        return self

    def rates(
        self, backend: str, model: str, time: datetime, input_tokens: int, service_tier: str = ""
    ) -> Rates | None:
        """Returns a model's rates at `time` for an input of this size, or None if it has no price in that tier."""
        backend, model, day = backend.lower(), model.lower(), time.astimezone(UTC).date()
        tier = _tier(service_tier)
        prefixes, names = model_catalog.split_name(model)
        providers = (backend, *prefixes)
        # A price for the complete name comes before one for the name without its prefix.
        by_name = ([own for own in self.prices if own.applies(providers, name, day, input_tokens)] for name in names)
        applying: list[OperatorPrice] = next(filter(None, by_name), [])
        in_tier = (own for own in applying if own.service_tier == tier)
        if own := max(in_tier, key=lambda own: own.precedence, default=None):
            return Rates.per_million(own.input, own.output, own.cached, own.cache_write, own.cache_write_1h)
        # An operator with their own standard price for a model does not pay its list price in other tiers either.
        if any(not own.service_tier for own in applying):
            return None
        return _public_rates(backend, model, time, input_tokens, tier)


def context_window(backend: str, model: str) -> int | None:
    """Returns the model's context window in tokens, or None if the public catalog does not have it."""
    found = model_catalog.find(backend.lower(), model.lower())
    return found.model.context_window if found else None


def _public_rates(backend: str, model: str, time: datetime, input_tokens: int, tier: str) -> Rates | None:
    # Only OpenRouter's own entry for a variant has its price, whichever API the call went through.
    variant = model.endswith(_OPENROUTER_VARIANTS)
    found = model_catalog.find("openrouter" if variant else backend, model)
    if found is None or (variant and not found.model.id.endswith(_OPENROUTER_VARIANTS)):
        return None
    provider, listed = found
    context = dict.fromkeys(_TIER_KEYS, tier) if tier else {}
    if tier and not _has_variant(provider, listed, time, context):
        return None
    stated = vars(listed.get_prices(time, context)).items()
    return _rates_from(tuple((key, _in_tier(price, input_tokens)) for key, price in stated if price is not None))


def _has_variant(provider: Provider, model: ModelInfo, time: datetime, context: dict[str, str]) -> bool:
    """Says whether the model has a price for this service tier. If not, the library would give the standard price."""
    # A provider that only resells another's model, as Azure does, has tiers of its own.
    return any(model is own for own in provider.models) and any(
        variant.when.items() <= context.items() and (variant.constraint is None or variant.constraint.active(time))
        for variant in model.price_variants or ()
    )


@functools.lru_cache(maxsize=4096)
def _rates_from(stated: tuple[tuple[str, Decimal | None], ...]) -> Rates | None:
    prices = dict(stated)
    plain, output, *others = (prices.get(f"{key}_mtok") for key in _PUBLIC_KEYS)
    if plain is None and output is None and any(prices.values()):
        return None  # It is billed by the hour or by the page, which no token count gives.
    rates = Rates.per_million(plain or Decimal(), output or Decimal(), *others)
    return rates._replace(request=_units(prices.get("requests_kcount") or Decimal(), per=3))


def _in_tier(price: Decimal | TieredPrices | None, input_tokens: int) -> Decimal | None:
    if not isinstance(price, TieredPrices):
        return price
    return next((tier.price for tier in reversed(price.tiers) if input_tokens > tier.start), price.base)


def _units(dollars: Decimal, *, per: int) -> int:
    """Converts the price in dollars of 10^`per` items to the price of one item, in the money units of `Tally`."""
    return round(dollars.scaleb(MONEY_PLACES - per, _WIDE))
