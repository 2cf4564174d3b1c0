"""Parses stored spans again, together with their log records."""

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
from wakeline_trajectory.otlp import logs, spans_to_steps
from wakeline_trajectory.store import texts

_BYTES_PER_BATCH = 16 * 2**20


class Source(NamedTuple):
    """References to the stored bytes of a span and of its log records."""

    run_id: str
    # The step's text references. Only `span` and `origin` are read.
    texts: Mapping[str, Ref]
    logs: Sequence[Ref]

    @property
    def refs(self) -> list[Ref]:
        return [self.texts["origin"], self.texts["span"], *self.logs]


async def reparse(tx: Transaction, sources: Sequence[Source], unsaved: Mapping[str, Blocks]) -> list[Span]:
    """Loads and parses spans with their logs. `unsaved` has, by run id, the blocks that are not yet written."""
    result = []
    for batch in _in_batches(sources):
        wanted = defaultdict[str, set[Ref]](set)
        for source in batch:
            wanted[source.run_id].update(source.refs)
        loaded = await texts.load(tx, wanted, unsaved)
        # Parsing can take seconds, so it runs in a thread to keep the event loop responsive.
        result += await asyncio.to_thread(_read, batch, loaded)
    return result


def _in_batches(sources: Sequence[Source]) -> Iterator[list[Source]]:
    batch, size = [], 0
    for source in sources:
        batch.append(source)
        if (size := size + sum(ref.size for ref in source.refs)) >= _BYTES_PER_BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _read(sources: Sequence[Source], loaded: Mapping[str, Blocks]) -> list[Span]:
    return [_span(source, loaded[source.run_id]) for source in sources]


def _span(source: Source, loaded: Blocks) -> Span:
    origin, arrived, *logged = (text_blocks.join(ref, loaded) for ref in source.refs)
    span = spans_to_steps.read_one(logs.join_to_span(arrived, logged), origin)
    # The span stays stored as it arrived. Only the texts that were read from it can be new.
    shown = {name: ref for name, ref in span.step.texts.items() if name in PREVIEWED}
    new = [ref for name, ref in shown.items() if ref != source.texts.get(name)]
    step = replace(
        span.step,
        texts={**shown, "origin": source.texts["origin"], "span": source.texts["span"]},
        blocks={
            each.digest: span.step.blocks[each.digest]
            for ref in new
            for each in text_blocks.walk(ref, span.step.blocks)
        },
        digest=source.texts["span"].digest,
    )
    return replace(span, step=step)
