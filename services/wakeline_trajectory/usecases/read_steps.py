"""Reads runs' steps with previews of their text, and withholds the text that the caller may not read yet."""

import itertools
from collections.abc import Sequence

from wakeline.trajectory.v1.run_pb2 import Step
from wakeline.trajectory.v1.service_pb2 import BatchListStepsRequest, ListStepsRequest, RunStep
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain import trace_gaps
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.spans import Authority
from wakeline_trajectory.domain.steps import PREVIEW_BYTES, PREVIEWED, TEXTS, StoredStep
from wakeline_trajectory.store import runs, spans, steps, texts


async def page(tx: Transaction, request: ListStepsRequest) -> Page[Step]:
    run, cursor = await runs.get_visible(tx, request.run_id), Cursor(request, tx.tenant)
    listed = await steps.page(tx, run.run_id, cursor, newest_first=request.newest_first, call_id=request.call_id)
    await _add_previews(tx, [(run, listed.items)])
    return listed.map(lambda each: each.step)


async def page_of_runs(tx: Transaction, request: BatchListStepsRequest) -> Page[RunStep]:
    visible = await runs.find_visible(tx, request.run_ids)
    listed = await steps.page_of_runs(tx, request.run_ids, visible, Cursor(request, tx.tenant))
    by_run = itertools.groupby(listed.items, key=lambda each: each[0])
    await _add_previews(tx, [(visible[run_id], [stored for _, stored in group]) for run_id, group in by_run])
    return listed.map(lambda each: RunStep(run_id=each[0], step=each[1].step))


async def get(tx: Transaction, run_id: str, step_id: str) -> Step:
    run = await runs.get_visible(tx, run_id)
    stored = await steps.get(tx, run_id, step_id)
    await _add_previews(tx, [(run, [stored])])
    return stored.step


def may_withhold(tx: Transaction, run: Run) -> bool:
    is_settled = run.authority_on("owner") in (None, Authority.ROOT_SPAN, Authority.ENTRY_SPAN)
    return bool(run.missing_steps) and not (tx.caller.sees_whole_tenant or is_settled)


async def withhold_unverified(tx: Transaction, run: Run, stored: Sequence[StoredStep]) -> Sequence[StoredStep]:
    """Returns the steps that the caller may read. A span is withheld while a missing parent may name another user."""
    if not may_withhold(tx, run):
        return stored
    unknown = trace_gaps.of_unknown_user(
        await spans.with_ancestors(tx, run.run_id, [each.step.step_id for each in stored])
    )
    for each in stored:
        if each.step.step_id in unknown:
            # Hide the parent's id too: a member could send a span with that id, and so unlock its children.
            each.step.withheld, each.step.parent_step_id, each.step.name = True, "", ""
    return [each for each in stored if not each.step.withheld]


async def _add_previews(tx: Transaction, by_run: Sequence[tuple[Run, Sequence[StoredStep]]]) -> None:
    present = []
    for run, stored in by_run:
        readable = () if run.erased else await withhold_unverified(tx, run, stored)
        present += [(run.run_id, each, name) for each in readable for name in TEXTS if name in each.texts]
    for _, each, name in present:
        text = getattr(each.step, name)
        text.size_bytes = each.texts[name].size
        text.cut_by_writer = text.truncated
        text.truncated |= text.size_bytes > (PREVIEW_BYTES if name in PREVIEWED else 0)
    shown = [(run_id, each, name) for run_id, each, name in present if name in PREVIEWED]
    beginnings = await texts.read(tx, [(run_id, each.texts[name]) for run_id, each, name in shown], 0, PREVIEW_BYTES)
    for (_, each, name), beginning in zip(shown, beginnings, strict=True):
        # Truncation can split only the last character.
        getattr(each.step, name).text = beginning.decode(errors="ignore")
