"""Reads steps' texts in full: one as a stream of chunks, or many as a page. Some are derived from a span on request."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence

from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.keyset_pagination import MAX_PAGE_BYTES
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain import text_blocks
from wakeline_trajectory.domain.errors import TextErased
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.steps import StoredStep
from wakeline_trajectory.domain.text_blocks import Blocks, Ref
from wakeline_trajectory.otlp import logs, spans_to_steps
from wakeline_trajectory.store import runs, spans, steps, texts
from wakeline_trajectory.usecases.read_steps import withhold_unverified
from wakeline_trajectory.usecases.reparse_spans import Source

# The size of a stream's chunks, and of the largest text on a page.
CHUNK_BYTES = 2**19
# A page ends before the span that would take it past this, because a short reply may be inside a long span.
MAX_SPAN_BYTES_PER_PAGE = 16 * 2**20

_STORED_PARTS = {pb.STEP_PART_INPUT: "input", pb.STEP_PART_OUTPUT: "output", pb.STEP_PART_MESSAGES: "messages"}
_FRAMING_BYTES = 16

# Where a text comes from: its own blocks, or a span's. None stands for an empty text.
Origin = Ref | Source | None


async def chunks(database: Database, caller: Caller, request: pb.ReadStepRequest) -> AsyncIterator[tuple[int, bytes]]:
    """Yields a text's chunks, each with its offset."""
    async with database.transaction(caller) as tx:
        run = await runs.get_visible(tx, request.run_id)
        stored = await steps.get(tx, run.run_id, request.step_id)
        (origin,) = (await _origins(tx, run, [stored], request.part)).values()
        loaded = await _load(tx, run, [origin] if isinstance(origin, Source) else [])
    if isinstance(origin, Ref):
        for offset in range(request.offset, origin.size, CHUNK_BYTES):
            # Each chunk has its own transaction, so that a slow reader holds no database connection.
            async with database.transaction(caller) as tx:
                (data,) = await texts.read(tx, [(run.run_id, origin)], offset, offset + CHUNK_BYTES)
            yield offset, data
    elif origin:
        whole = await asyncio.to_thread(_render, request.part, origin, loaded)
        for offset in range(request.offset, len(whole), CHUNK_BYTES):
            yield offset, whole[offset : offset + CHUNK_BYTES]


async def page(database: Database, caller: Caller, request: pb.ListStepTextsRequest) -> Page[pb.ListedStepText]:
    async with database.transaction(caller) as tx:
        run, cursor = await runs.get_visible(tx, request.run_id), Cursor(request, tx.tenant)
        (after,) = cursor.position(str) or [""]
        found = await steps.find(tx, {(run.run_id, each) for each in request.step_ids if each > after})
        stored = [found[key] for key in sorted(found)[: cursor.size]]
        origins = dict(_within_load_limits(await _origins(tx, run, stored, request.part)))
        loaded = await _load(tx, run, origins.values())
    # Parsing can take seconds, so it runs in a thread to keep the event loop responsive.
    listed = await asyncio.to_thread(list, _fill_page(request.part, origins, loaded))
    return Page(listed, cursor.token([listed[-1].step_id]) if len(listed) < len(found) else "")


async def _origins(
    tx: Transaction, run: Run, stored: Sequence[StoredStep], part: pb.StepPart.ValueType
) -> dict[str, Origin]:
    """Returns where each step's text comes from, by step id. A withheld step has no text."""
    if run.erased:
        raise TextErased
    origins: dict[str, Origin] = dict.fromkeys(each.step.step_id for each in stored)
    derived = {}
    for each in await withhold_unverified(tx, run, stored):
        if ref := each.texts.get(_STORED_PARTS.get(part, "")):
            origins[each.step.step_id] = ref
        elif "span" in each.texts and part not in (pb.STEP_PART_INPUT, pb.STEP_PART_OUTPUT):
            derived[run.run_id, each.step.step_id] = each.texts
    logged = await spans.logs_of(tx, derived)
    return origins | {key[1]: Source(run.run_id, refs, logged[key]) for key, refs in derived.items()}


def _within_load_limits(origins: Mapping[str, Origin]) -> Iterator[tuple[str, Origin]]:
    """Yields the first of these texts, and as many after it as one page may load."""
    loaded = defaultdict[type, int](int)
    for index, (step_id, origin) in enumerate(origins.items()):
        loaded[type(origin)] += sum(ref.size for ref in _refs(origin))
        if index and (loaded[Ref] > MAX_PAGE_BYTES or loaded[Source] > MAX_SPAN_BYTES_PER_PAGE):
            return
        yield step_id, origin


async def _load(tx: Transaction, run: Run, origins: Iterable[Origin]) -> Blocks:
    wanted = {ref for origin in origins for ref in _refs(origin)}
    return (await texts.load(tx, {run.run_id: wanted}, {}))[run.run_id]


def _refs(origin: Origin) -> list[Ref]:
    """Returns what a page must load for a text, which is nothing if it is known to be too large."""
    if isinstance(origin, Source):
        return origin.refs
    return [origin] if origin and origin.size <= CHUNK_BYTES else []


def _fill_page(
    part: pb.StepPart.ValueType, origins: Mapping[str, Origin], loaded: Blocks
) -> Iterator[pb.ListedStepText]:
    size = 0
    for step_id, origin in origins.items():
        if isinstance(origin, Source):
            text = _render(part, origin, loaded)
        else:
            text = b"".join(text_blocks.join(ref, loaded) for ref in _refs(origin))
        too_large = (origin.size if isinstance(origin, Ref) else len(text)) > CHUNK_BYTES
        listed = pb.ListedStepText(step_id=step_id, text="" if too_large else text.decode(), too_large=too_large)
        if (size := size + listed.ByteSize() + _FRAMING_BYTES) > MAX_PAGE_BYTES:
            return
        yield listed


def _render(part: pb.StepPart.ValueType, source: Source, loaded: Blocks) -> bytes:
    origin, span, *logged = (text_blocks.join(ref, loaded) for ref in source.refs)
    if part == pb.STEP_PART_LOGS:
        return logs.render(logged)
    return spans_to_steps.render(part, logs.join_to_span(span, () if part == pb.STEP_PART_SPAN else logged), origin)
