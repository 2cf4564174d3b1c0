"""Offers the texts of steps to the search index. A run is a source, and each of its steps an item.

A text's key is a digest of its content. So a message that every later model call repeats is indexed once, at the first
step that has it.
"""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC

from wakeline.search.v1.service_pb2 import SearchRequest, SearchResult
from wakeline.trajectory.v1 import run_pb2
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.search.corpus import Item, Text, filter_tags, unescaped
from wakeline_trajectory.domain import text_blocks
from wakeline_trajectory.domain.searchable_text import parse_messages, strings_in
from wakeline_trajectory.domain.steps import PREVIEWED, TEXTS, StoredStep
from wakeline_trajectory.domain.text_blocks import Blocks, Ref
from wakeline_trajectory.otlp import logs, span_reader
from wakeline_trajectory.store import runs, spans, steps, texts
from wakeline_trajectory.usecases.read_steps import may_withhold, withhold_unverified

_KEY_BYTES = 7
# A step is indexed whole in one batch, so a text for each of millions of messages would hold up its tenant's index.
MAX_SEPARATE_MESSAGES = 10_000


class StepCorpus:
    async def items_after(self, tx: Transaction, last: Item, limit: int) -> Sequence[Item]:
        return [Item(*key) for key in await steps.keys_after(tx, last, limit)]

    async def read(self, tx: Transaction, items: Sequence[Item], max_bytes: int) -> Mapping[Item, Sequence[Text]]:
        readable = {run.run_id for run in (await runs.find(tx, {each[0] for each in items})).values() if not run.erased}
        stored = await steps.find(tx, [item for item in items if item.source_id in readable])
        logged = await spans.logs_of(tx, [key for key, step in stored.items() if _is_traced_call(step)])
        taken, size, wanted = [], 0, defaultdict[str, set[Ref]](set)
        for item in items:
            taken.append(item)
            if step := stored.get(item):
                refs = [step.texts[name] for name in TEXTS if name in step.texts]
                refs += [step.texts["span"], *logged[item]] if _is_traced_call(step) else []
                wanted[item.source_id].update(refs)
                if (size := size + sum(ref.size for ref in refs)) >= max_bytes:
                    break
        blocks = await texts.load(tx, wanted, {})

        def parse() -> dict[Item, list[Text]]:
            return {
                item: list(_texts(stored[item], logged[item], blocks[item.source_id])) if item in stored else []
                for item in taken
            }

        return await asyncio.to_thread(parse)

    async def tags(self, tx: Transaction, source_ids: Collection[str]) -> Mapping[str, Sequence[str]]:
        found = (await runs.find(tx, source_ids)).values()
        return {run.run_id: filter_tags([run.header.owner], run.header.agent_id) for run in found}

    async def visible(
        self, tx: Transaction, items: Collection[Item], request: SearchRequest
    ) -> Mapping[Item, SearchResult]:
        places = {}
        for run in (await runs.find(tx, {item.source_id for item in items})).values():
            header = run.header
            is_wanted = request.owner in ("", header.owner) and request.agent_id in ("", header.agent_id)
            if run.erased or header.replay_id or not (is_wanted and tx.caller.sees(header.owner)):
                continue
            own = [item for item in items if item.source_id == run.run_id]
            if may_withhold(tx, run):
                shown = await withhold_unverified(tx, run, list((await steps.find(tx, own)).values()))
                own = [Item(run.run_id, each.step.step_id) for each in shown]
            for item in own:
                places[item] = SearchResult(
                    run_id=run.run_id,
                    step_id=item.item_id,
                    session_id=header.session_id,
                    owner=header.owner,
                    agent_id=header.agent_id,
                    title=header.name,
                )
        return places


def _is_traced_call(stored: StoredStep) -> bool:
    """Whether the step is a model call's span. The messages that it was sent are then stored only in the span."""
    return stored.step.kind == run_pb2.STEP_KIND_MODEL_CALL and "span" in stored.texts


def _texts(stored: StoredStep, logged: Sequence[Ref], blocks: Blocks) -> Iterator[Text]:
    step = stored.step
    kind = run_pb2.StepKind.Name(step.kind).removeprefix("STEP_KIND_").lower().replace("_", " ")
    time = step.start_time.ToDatetime(UTC)
    contents = {name: text_blocks.join(ref, blocks).decode() for name, ref in stored.texts.items() if name in TEXTS}

    def text(strings: Sequence[str], description: str, entry_id: str = "") -> Text:
        content = "\n".join(unescaped(each) for each in strings if each)
        digest = hashlib.blake2b(content.encode(errors="replace"), digest_size=_KEY_BYTES, salt=bytes([bool(entry_id)]))
        key = int.from_bytes(digest.digest())
        return Text(key, time, content, description, entry_id=entry_id, is_copy=bool(entry_id))

    sent = parse_messages(contents["messages"]) if "messages" in contents else []
    if _is_traced_call(stored):
        span, *records = (text_blocks.join(ref, blocks) for ref in (stored.texts["span"], *logged))
        sent = span_reader.sent_in(span_reader.attributes_of(logs.join_to_span(span, records)))
    if len(sent) > MAX_SEPARATE_MESSAGES:
        sent = [*sent[:MAX_SEPARATE_MESSAGES], sent[MAX_SEPARATE_MESSAGES:]]
    for message in sent:
        yield text(strings_in(message), "message to the model")
    for name in PREVIEWED:
        tool = step.name if step.kind == run_pb2.STEP_KIND_TOOL_CALL and name == "input" else ""
        if tool or name in contents:
            is_plain = step.kind in (run_pb2.STEP_KIND_PROMPT, run_pb2.STEP_KIND_INSTRUCTIONS)
            description = kind if is_plain else f"{'step' if step.kind == run_pb2.STEP_KIND_OTHER else kind} {name}"
            yield text([tool, contents.get(name, "")], description, getattr(step, name).entry_id)
