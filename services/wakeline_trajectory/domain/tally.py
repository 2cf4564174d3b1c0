"""Sums of tokens and money that know how much of themselves is missing."""

from dataclasses import dataclass, field
from decimal import Context, Decimal, localcontext
from typing import Any, Self

from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.type.v1.usage_pb2 import Cost, TokenCount, Usage
from wakeline_trajectory.domain.calls import terminal_event

TOKENS = ("input", "output", "cached", "cache_write", "reasoning")
# Each figure has three counters: its value, how many parts are known, and how many are not whole.
COUNTERS = (
    "model_calls",
    "simulated",
    *(f"{figure}{suffix}" for figure in (*TOKENS, "cost") for suffix in ("", "_known", "_gaps")),
)
# Wide enough that no sum or product within the contract's limits is ever rounded.
EXACT = Context(prec=60)


@dataclass(frozen=True, slots=True)
class Tally:
    """Only counters, so that a changed call is applied as a difference, and a long run is never summed again."""

    counters: dict[str, Any] = field(default_factory=lambda: dict.fromkeys(COUNTERS, 0))

    @classmethod
    def of(cls, call: ModelCall, cost: Decimal | None) -> Self:
        tally = cls()
        tally.counters["model_calls"] = 1
        terminal = terminal_event(call)
        usage = terminal.usage if terminal else Usage()
        counts: dict[str, TokenCount] = {name: getattr(usage, name) for name in TOKENS}
        if any(event.dispatched for event in call.events) or any(count.known for count in counts.values()):
            for name, count in counts.items():
                tally._set(name, count.value if count.known else None, whole=count.complete)
            priced_in_full = all(count.known and count.complete for count in (usage.input, usage.output))
            tally._set("cost", cost, whole=priced_in_full)
            tally.counters["simulated"] = int(usage.simulated)
        return tally

    @classmethod
    def gap(cls) -> Self:
        """A part of which nothing is known."""
        return cls({name: int(name.endswith("_gaps")) for name in COUNTERS})

    def __add__(self, other: Self) -> Self:
        return self._plus(other, 1)

    def __sub__(self, other: Self) -> Self:
        return self._plus(other, -1)

    @property
    def model_calls(self) -> int:
        return int(self.counters["model_calls"])

    def usage(self) -> Usage:
        return Usage(
            **{name: self._count(name) for name in TOKENS},
            total=self._count("input", "output"),
            simulated=self.counters["simulated"] > 0,
        )

    def cost(self) -> Cost:
        known, complete = self._flags("cost")
        amount = f"{Decimal(self.counters['cost']).normalize(EXACT):f}"
        return Cost(
            amount=amount, currency="USD", known=known, complete=complete, simulated=self.counters["simulated"] > 0
        )

    def _set(self, figure: str, value: int | Decimal | None, *, whole: bool) -> None:
        self.counters[figure] = value or 0
        self.counters[f"{figure}_known"] = int(value is not None)
        self.counters[f"{figure}_gaps"] = int(value is None or not whole)

    def _plus(self, other: Self, sign: int) -> Self:
        with localcontext(EXACT):
            return type(self)({name: self.counters[name] + sign * other.counters[name] for name in COUNTERS})

    def _count(self, *figures: str) -> TokenCount:
        known, complete = self._flags(*figures)
        return TokenCount(value=sum(self.counters[figure] for figure in figures), known=known, complete=complete)

    def _flags(self, *figures: str) -> tuple[bool, bool]:
        """A sum of no parts at all is a known and complete zero."""
        complete = not any(self.counters[f"{figure}_gaps"] for figure in figures)
        return complete or any(self.counters[f"{figure}_known"] for figure in figures), complete
