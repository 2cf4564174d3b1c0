"""Adds spans and their logs to the runs that their traces are."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.prices import PriceList
from wakeline_trajectory.domain import trace_gaps
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.run_draft import Draft
from wakeline_trajectory.domain.spans import Authority, Claims, Names, Span, SpanLogs, keep_prevailing
from wakeline_trajectory.domain.text_blocks import Blocks, Ref
from wakeline_trajectory.domain.trace_gaps import MissingSpan
from wakeline_trajectory.store import logs, missing_spans, runs, spans, steps
from wakeline_trajectory.usecases.count_calls import recount
from wakeline_trajectory.usecases.reparse_spans import Source, reread
from wakeline_trajectory.usecases.save_runs import save

MAX_LOG_BYTES = 32 * 2**20
MAX_LOG_EXPORTS = 10_000

# One answer for both, so that a member cannot tell a colleague's run from a deleted one.
_CLOSED = "The trace's run was deleted, or is another's."
_CHANGED = "A span with this id was already stored with other content."
_TOO_MANY_LOGS = f"A span's log records may have {MAX_LOG_BYTES:,} bytes, and come in {MAX_LOG_EXPORTS:,} exports."

# A run id and a span id.
_Key = tuple[str, str]


class Batch(NamedTuple):
    """What one export holds."""

    caller: Caller
    parts: Sequence[Span | SpanLogs]


@dataclass(slots=True)
class _Arrivals:
    """One trace's new spans and logs."""

    # With the stored run's.
    claims: dict[str, list[Any]]
    spans: dict[str, Span] = field(default_factory=dict)
    # Each with its position among those of its span.
    logs: list[tuple[int, SpanLogs]] = field(default_factory=list)
    names: list[Names] = field(default_factory=list)
    # For each part that is lost if the trace is refused: the refusals of its export, and its number of items.
    reports: list[tuple[Counter[str], int]] = field(default_factory=list)

    @classmethod
    def to(cls, stored: Run | None) -> Self:
        return cls(dict(stored.claims or {}) if stored else {})

    def accepts(self, caller: Caller) -> bool:
        return not self.claims or caller.sees(self.claims["owner"][-1])

    def add_claims(self, caller: Caller, part: Span | SpanLogs) -> None:
        """Whatever a member sends is that member's, whichever user it names."""
        authority = Authority.SENDER if caller.sees_whole_tenant else Authority.MEMBER_TOKEN
        sender: Claims = {"owner": [authority, 0, "", caller.user]}
        keep_prevailing(self.claims, sender, part.claims)
        self.names.append(
            part.names if caller.sees_whole_tenant else part.names._replace(users=frozenset([caller.user]))
        )


@dataclass(frozen=True, slots=True)
class _Known:
    """What is stored of the spans that the exports hold or refer to."""

    digests: Mapping[_Key, bytes]
    missing: Collection[tuple[str, MissingSpan]]
    # The new logs are added to these.
    logs: defaultdict[_Key, list[Ref]]


async def ingest(tx: Transaction, exports: Sequence[Batch], prices: PriceList) -> list[Counter[str]]:
    """For each export, how many of its spans or log records were refused, by reason. The others are stored."""
    ids = {part.run_id for export in exports for part in export.parts}
    removed = await runs.lock(tx, ids)
    stored = await runs.find(tx, ids)
    closed = removed.keys() | {run_id for run_id, run in stored.items() if run.claims is None}
    arrivals = {run_id: _Arrivals.to(stored.get(run_id)) for run_id in ids - closed}
    known = await _look_up(tx, [part for export in exports for part in export.parts], stored)
    reports = [_sort_out(export, arrivals, known) for export in exports]

    drafts = {run_id: Draft.of(stored.get(run_id), run_id, tx.now) for run_id, new in arrivals.items() if new.names}
    await _join_logs(tx, drafts, arrivals, known)
    for run_id, draft in drafts.items():
        _fill(draft, arrivals[run_id], known)
    for run_id, error in (await recount(tx, list(drafts.values()), prices)).items():
        for report, count in arrivals[run_id].reports:
            report[error.message] += count
        if before := drafts.pop(run_id).before:
            # What was stored earlier is only a part of the trace, so its sums must not pass for complete.
            drafts[run_id] = Draft.of(before, run_id, tx.now)
            drafts[run_id].note_dropped(sum(count for _, count in arrivals[run_id].reports))
    await save(tx, drafts.values())
    return reports


async def _look_up(tx: Transaction, parts: Sequence[Span | SpanLogs], stored: Mapping[str, Run]) -> _Known:
    continuing = [part for part in parts if part.run_id in stored]
    own = {part.key for part in continuing}
    parents = {(part.run_id, part.outline.parent_id) for part in continuing if isinstance(part, Span)}
    referred = own | {(run_id, span_id) for run_id, span_id in parents if span_id}
    digests = await steps.digests(tx, referred)
    candidates = [
        (run_id, MissingSpan(span_id, is_remote))
        for run_id, span_id in referred - digests.keys()
        for is_remote, count in ((False, stored[run_id].missing_spans), (True, stored[run_id].remote_parents))
        if count
    ]
    missing = await missing_spans.is_one_of(tx, candidates)
    # A span whose logs came first has been missing since.
    awaited = own & {(run_id, span.span_id) for run_id, span in missing}
    logged = awaited | {part.key for part in continuing if isinstance(part, SpanLogs)}
    return _Known(digests, missing, await logs.of_spans(tx, logged))


def _sort_out(export: Batch, arrivals: Mapping[str, _Arrivals], known: _Known) -> Counter[str]:
    """Each part meets its trace as the parts before it left it, just as if it had a transaction of its own."""
    refused = Counter[str]()
    for part in export.parts:
        arrived = arrivals.get(part.run_id)
        if arrived is None or not arrived.accepts(export.caller):
            refused[_CLOSED] += part.count if isinstance(part, SpanLogs) else 1
        elif isinstance(part, SpanLogs):
            _add_logs(part, export.caller, arrived, known.logs[part.key], refused)
        else:
            _add_span(part, export.caller, arrived, known.digests.get(part.key), refused)
    return refused


def _add_span(span: Span, caller: Caller, arrived: _Arrivals, stored: bytes | None, refused: Counter[str]) -> None:
    earlier = arrived.spans.get(span.outline.span_id)
    if (stored or (earlier or span).step.digest) != span.step.digest:
        refused[_CHANGED] += 1
    elif not stored:
        arrived.reports.append((refused, 1))
        if not earlier:
            arrived.add_claims(caller, span)
            arrived.spans[span.outline.span_id] = span if caller.sees_whole_tenant else span.from_member()


def _add_logs(new: SpanLogs, caller: Caller, arrived: _Arrivals, held: list[Ref], refused: Counter[str]) -> None:
    if new.ref in held:
        return
    if len(held) >= MAX_LOG_EXPORTS or sum(ref.size for ref in held) + new.ref.size > MAX_LOG_BYTES:
        refused[_TOO_MANY_LOGS] += new.count
        return
    arrived.reports.append((refused, new.count))
    arrived.add_claims(caller, new)
    arrived.logs.append((len(held), new))
    held.append(new.ref)


async def _join_logs(
    tx: Transaction, drafts: Mapping[str, Draft], arrivals: Mapping[str, _Arrivals], known: _Known
) -> None:
    """Reads each span that has just met some of its logs, whichever came first."""
    readable = {run_id: arrivals[run_id] for run_id, draft in drafts.items() if not draft.run.erased}
    new = [span for arrived in readable.values() for span in arrived.spans.values() if known.logs.get(span.key)]
    old_keys = {each.key for arrived in readable.values() for _, each in arrived.logs if each.key in known.digests}
    old = await spans.find(tx, old_keys)
    sources = [Source(span.run_id, span.step.texts, known.logs[span.key]) for span in new]
    sources += [Source(key[0], texts, known.logs[key]) for key, texts in (await steps.texts_of(tx, old_keys)).items()]
    unsaved = defaultdict[str, Blocks](dict)
    for span in new:
        unsaved[span.run_id].update(span.step.blocks)
    for run_id, arrived in readable.items():
        for _, each in arrived.logs:
            unsaved[run_id].update(each.blocks)

    from_members = {span.key for span in new if span.outline.is_from_member}
    from_members |= {(span.run_id, span.outline.span_id) for span in old if span.outline.is_from_member}
    for span in await reread(tx, sources, unsaved):
        joined, arrived = span.from_member() if span.key in from_members else span, arrivals[span.run_id]
        keep_prevailing(arrived.claims, joined.claims)
        if alone := arrived.spans.get(joined.outline.span_id):
            step = replace(joined.step, blocks=alone.step.blocks | joined.step.blocks)
            arrived.spans[joined.outline.span_id] = replace(joined, step=step)
        else:
            drafts[span.run_id].revise(joined)


def _fill(draft: Draft, arrived: _Arrivals, known: _Known) -> None:
    run_id = draft.run.run_id
    draft.claim(arrived.claims, Names.union(arrived.names))
    draft.add_steps([span.step for span in arrived.spans.values()])
    draft.outlines.update({span_id: span.outline for span_id, span in arrived.spans.items()})
    draft.logs = arrived.logs

    referred = trace_gaps.parents_of(span.outline for span in arrived.spans.values())
    referred.update(MissingSpan(each.span_id) for _, each in arrived.logs)
    absent = (
        span for span in referred if span.span_id not in arrived.spans and (run_id, span.span_id) not in known.digests
    )
    present = (MissingSpan(span_id, is_remote) for span_id in arrived.spans for is_remote in (False, True))
    draft.update_missing(
        newly_missing={span for span in absent if (run_id, span) not in known.missing},
        found={span for span in present if (run_id, span) in known.missing},
    )
