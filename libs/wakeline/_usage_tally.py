"""Adds up tokens and costs, and tracks whether each sum is complete, partial or unknown."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Self

from wakeline.type.v1.usage_pb2 import Cost, TokenCount, Usage, UsageSummary

TOKENS = ("input", "output", "cached", "cache_write", "reasoning")
# The part of `cache_write` that is cached for an hour. It only refines the price, so its absence is never a gap.
CACHE_WRITE_1H = "cache_write_1h"
COUNTS = ("runs", "model_calls", "provider_attempts", "transient_retries", "structural_repairs")
# Each figure has three counters: its value, how many of its terms are known, and how many are incomplete (gaps).
COUNTERS = (
    *COUNTS,
    "simulated",
    *(f"{figure}{suffix}" for figure in (*TOKENS, "cost") for suffix in ("", "_known", "_gaps")),
    "cost_minimum",
    CACHE_WRITE_1H,
)
# Money is counted in whole units of 10^-18 dollars: one token at the finest price that can be stated.
MONEY_PLACES = 18
_MAX_INT64 = 2**63 - 1


class Tally(dict[str, int]):
    """Usage counters by name. All are integers, so a run's total is updated by a difference and never summed again.

    Counters that are zero are omitted, so that tallies of the same usage compare equal.
    """

    @classmethod
    def of(cls, counters: Mapping[str, int]) -> Self:
        return cls({name: int(value) for name, value in counters.items() if value})

    @classmethod
    def figure(cls, name: str, value: int | None, *, whole: bool = True) -> Self:
        """Returns the tally of one token count or cost. `value` is None if unknown, and `whole` is False if partial."""
        known = value is not None
        return cls.of({name: value or 0, f"{name}_known": known, f"{name}_gaps": not (known and whole)})

    @classmethod
    def gap(cls) -> Self:
        """Returns the tally of a call whose tokens and cost are all unknown."""
        return cls({f"{figure}_gaps": 1 for figure in (*TOKENS, "cost")})

    @classmethod
    def of_cost(cls, cost: Cost) -> Self:
        """Returns the tally of a cost that a service reported, so that it can be added to others."""
        amount, minimum = (int(Decimal(f"{each or 0}e{MONEY_PLACES}")) for each in (cost.amount, cost.minimum))
        reported = cls.figure("cost", amount if cost.known else None, whole=cost.complete)
        return cls.total([reported, {"cost_minimum": minimum, "simulated": cost.simulated}])

    @classmethod
    def total(cls, parts: Iterable[Mapping[str, int]]) -> Self:
        sums: dict[str, int] = {}
        for part in parts:
            for name, value in part.items():
                sums[name] = sums.get(name, 0) + value
        return cls.of(sums)

    def __missing__(self, name: str) -> int:
        return 0

    def __add__(self, other: "Tally") -> Self:
        return self.total((self, other))

    def __neg__(self) -> Self:
        return type(self)({name: -value for name, value in self.items()})

    def summary(self) -> UsageSummary:
        return UsageSummary(**{name: self[name] for name in COUNTS}, usage=self.usage(), cost=self.cost())

    def usage(self) -> Usage:
        return Usage(
            **{name: self._count(name) for name in TOKENS},
            total=self._count("input", "output"),
            simulated=self["simulated"] > 0,
            cache_write_1h=min(self[CACHE_WRITE_1H], _MAX_INT64),
        )

    def cost(self) -> Cost:
        complete = not self["cost_gaps"]
        return Cost(
            amount=_dollars(self["cost"]),
            minimum=_dollars(self["cost_minimum"]),
            currency="USD",
            known=complete or self["cost_known"] > 0,
            complete=complete,
            simulated=self["simulated"] > 0,
        )

    def _count(self, *figures: str) -> TokenCount:
        value = known = gaps = 0
        for figure in figures:
            value += self[figure]
            known += self[f"{figure}_known"]
            gaps += self[f"{figure}_gaps"]
        # An empty sum is a known, complete zero. A sum that overflows int64 is capped and marked incomplete.
        return TokenCount(
            value=min(value, _MAX_INT64), known=known > 0 or not gaps, complete=not gaps and value <= _MAX_INT64
        )


def _dollars(units: int) -> str:
    whole, fraction = divmod(units, 10**MONEY_PLACES)
    return f"{whole}.{fraction:0{MONEY_PLACES}}".rstrip("0").rstrip(".")
