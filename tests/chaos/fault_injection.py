"""Injects faults in an order that the seed fixes, until enough of them have taken effect."""

import asyncio
import itertools
import random
import re
import time
from dataclasses import dataclass

# A slow machine gets its faults more slowly, instead of a platform that is never up.
_AT_ONCE = 8


@dataclass
class Tally:
    dealt: int = 0
    struck: int = 0
    # One fault may cut several connections, or fail several requests.
    hits: int = 0


async def inject_faults(faults, plan, journal):
    """Returns a tally for each kind."""
    kinds = {name: kind for name, kind in faults.kinds().items() if re.search(plan.kinds, name)}
    if not kinds:
        raise LookupError(f"No kind of fault matches {plan.kinds!r}.")
    tallies = {name: Tally() for name in kinds}
    under_way = set()

    async def inflict(number, name):
        began = time.time()
        tallies[name].dealt += 1
        hits = await kinds[name][1](random.Random(f"{plan.seed} fault {number}"))
        tallies[name].struck += bool(hits)
        tallies[name].hits += hits
        journal.note("fault", number=number, name=name, began=began, hits=hits)

    def struck():
        return sum(tally.struck for tally in tallies.values())

    deck = enumerate(_fault_order({name: weight for name, (weight, _) in kinds.items()}, random.Random(plan.seed)))
    async with asyncio.TaskGroup() as storm:
        while struck() < plan.faults or under_way:
            if struck() + len(under_way) < plan.faults and len(under_way) < _AT_ONCE:
                fault = storm.create_task(inflict(*next(deck)))
                under_way.add(fault)
                fault.add_done_callback(under_way.discard)
            await asyncio.sleep(plan.seconds_between_faults)
    return tallies


def _fault_order(weights, rng):
    """One of each kind first, so that even a short run has them all. Then by weight."""
    weighted = [name for name, weight in weights.items() for _ in range(weight)]
    for cards in itertools.chain([list(weights)], itertools.repeat(weighted)):
        yield from rng.sample(cards, len(cards))
