"""Reads spans again, together with their logs."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.domain import text_blocks
from wakeline_trajectory.domain.spans import Span
from wakeline_trajectory.domain.steps import PREVIEWED
from wakeline_trajectory.domain.text_blocks import Blocks, Ref
from wakeline_trajectory.otlp import logs, spans
from wakeline_trajectory.store import texts

_BYTES_AT_ONCE = 16 * 2**20


class Source(NamedTuple):
    """Where a span's bytes are."""

    run_id: str
    # A step's texts, of which `span` and `origin` are read.
    texts: Mapping[str, Ref]
    logs: Sequence[Ref]

    @property
    def refs(self) -> list[Ref]:
        return [self.texts["origin"], self.texts["span"], *self.logs]


async def reread(tx: Transaction, sources: Sequence[Source], unsaved: Mapping[str, Blocks]) -> list[Span]:
    """`unsaved` has, by run id, the blocks that this transaction has yet to store."""
    result = []
    for some in _in_portions(sources):
        wanted = defaultdict[str, set[Ref]](set)
        for source in some:
            wanted[source.run_id].update(source.refs)
        loaded = await texts.load(tx, wanted, unsaved)
        # On a thread, because it can take seconds, during which other calls must be answered.
        result += await asyncio.to_thread(_read, some, loaded)
    return result


def _in_portions(sources: Sequence[Source]) -> Iterator[list[Source]]:
    portion, size = [], 0
    for source in sources:
        portion.append(source)
        if (size := size + sum(ref.size for ref in source.refs)) >= _BYTES_AT_ONCE:
            yield portion
            portion, size = [], 0
    if portion:
        yield portion


def _read(sources: Sequence[Source], loaded: Mapping[str, Blocks]) -> list[Span]:
    return [_span(source, loaded[source.run_id]) for source in sources]


def _span(source: Source, loaded: Blocks) -> Span:
    origin, arrived, *logged = (text_blocks.whole(ref, loaded) for ref in source.refs)
    span = spans.read_one(logs.joined(arrived, logged), origin)
    # The span stays stored as it arrived. Only the texts that were read from it can be new.
    shown = {name: ref for name, ref in span.step.texts.items() if name in PREVIEWED}
    new = [ref for name, ref in shown.items() if ref != source.texts.get(name)]
    step = replace(
        span.step,
        texts={**shown, "origin": source.texts["origin"], "span": source.texts["span"]},
        blocks={
            each.digest: span.step.blocks[each.digest]
            for ref in new
            for each in text_blocks.tree(ref, span.step.blocks)
        },
        digest=source.texts["span"].digest,
    )
    return replace(span, step=step)
