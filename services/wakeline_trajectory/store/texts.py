"""Stores and reads steps' text, as the blocks that `domain.text_blocks` splits it into."""

from collections.abc import Collection, Mapping, Sequence

from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import Unavailable
from wakeline_trajectory.domain.errors import TextErased
from wakeline_trajectory.domain.pending_changes import Draft
from wakeline_trajectory.domain.text_blocks import Blocks, Ref, children
from wakeline_trajectory.store import bulk
from wakeline_trajectory.store.tables import blocks


async def insert(tx: Transaction, drafts: Sequence[Draft]) -> None:
    rows = [
        {"run_id": draft.run.run_id, "digest": digest, "data": data}
        for draft in drafts
        for digest, data in draft.blocks().items()
    ]
    # Only an existing run can have a block already, and the conflict check costs a second index lookup.
    await bulk.insert(tx, blocks, rows, "ON CONFLICT DO NOTHING" if any(each.before for each in drafts) else "")


async def load(
    tx: Transaction, texts: Mapping[str, Collection[Ref]], unsaved: Mapping[str, Blocks]
) -> dict[str, Blocks]:
    """Loads all the blocks of these texts, by run id. Blocks that are in `unsaved` are not read from the database."""
    loaded = {run_id: dict(unsaved.get(run_id, {})) for run_id in texts}
    level = {(run_id, ref) for run_id, refs in texts.items() for ref in refs}
    while level:
        keys = {(run_id, ref.digest) for run_id, ref in level if ref.digest not in loaded[run_id]}
        for row in await bulk.find(tx, blocks, keys):
            loaded[row.run_id][row.digest] = row.data
        if any(digest not in loaded[run_id] for run_id, digest in keys):
            # An exporter drops its whole batch on any other error. A retry finds the run erased, and reads no text.
            raise Unavailable("A run's text was erased in the middle of this call.")
        level = {
            (run_id, child) for run_id, ref in level if ref.depth for child in children(ref, loaded[run_id][ref.digest])
        }
    return loaded


async def read(tx: Transaction, texts: Sequence[tuple[str, Ref]], start: int, end: int) -> list[bytes]:
    """Reads the same byte range of each text, given with its run's id. It takes one statement for each tree level."""
    found: list[list[bytes]] = [[] for _ in texts]
    # Each item is the index of a text, a block's offset in that text, and the block.
    level = [(index, 0, ref) for index, (_, ref) in enumerate(texts)]
    while level := [(index, at, ref) for index, at, ref in level if at < end and at + ref.size > start]:
        keys = {(texts[index][0], ref.digest) for index, _, ref in level}
        rows = await bulk.find(tx, blocks, keys, "run_id", "digest", "data")
        data = {(run_id, digest): block for run_id, digest, block in rows}
        if len(data) < len(keys):
            raise TextErased
        below = []
        for index, at, ref in level:
            block = data[texts[index][0], ref.digest]
            if not ref.depth:
                found[index].append(block[max(0, start - at) : end - at])
                continue
            offset = at
            for child in children(ref, block):
                below.append((index, offset, child))
                offset += child.size
        level = below
    return [b"".join(pieces) for pieces in found]
