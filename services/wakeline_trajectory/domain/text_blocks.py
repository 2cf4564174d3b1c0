"""Splits text into content-addressed blocks, so that a run stores repeated text only once.

Each call in an agent's loop repeats the conversation so far. A block boundary depends only on the nearby bytes, so a
repeated message yields the same blocks at any offset. A text's list of blocks would also grow with every turn, so it is
split in the same way, into a tree whose older branches are shared too.
"""

import hashlib
import itertools
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

Blocks = dict[bytes, bytes]

# A row costs about 200 bytes, so a short text is not split, and a short message gets no block of its own.
_MAX_UNSPLIT_BYTES = 4096
MIN_BLOCK_BYTES = 256
_MAX_BLOCK_BYTES = 65536
# Matches the end of a message, in JSON or in a span's flattened attributes.
_MESSAGE_END = re.compile(rb"\}[,\]]|\.role")
_ENTRY = struct.Struct("16sI")
_MAX_BRANCH_ENTRIES = 64


class Ref(NamedTuple):
    digest: bytes
    size: int
    # The number of branch levels between this block and the text. A leaf has 0.
    depth: int = 0


def split(text: bytes, into: Blocks, isolated: Iterable[bytes] = ()) -> Ref:
    """Adds the text's blocks to `into`, and returns a reference to the root block.

    `isolated` lists substrings, in order, that also occur elsewhere. Each is split separately, so its blocks match.
    """
    if len(text) <= _MAX_UNSPLIT_BYTES:
        return _block(text, len(text), 0, into)
    level = [_block(leaf, len(leaf), 0, into) for section in _sections(text, isolated) for leaf in _leaves(section)]
    while len(level) > 1:
        level = [_branch(group, into) for group in _groups(level)]
    return level[0]


def children(branch: Ref, block: bytes) -> list[Ref]:
    return [Ref(digest, size, branch.depth - 1) for digest, size in _ENTRY.iter_unpack(block)]


def walk(ref: Ref, blocks: Blocks) -> Iterator[Ref]:
    """Yields all the blocks of a text's tree, depth first, so that the leaves come in text order."""
    yield ref
    for child in children(ref, blocks[ref.digest]) if ref.depth else ():
        yield from walk(child, blocks)


def join(ref: Ref, blocks: Blocks) -> bytes:
    return b"".join(blocks[each.digest] for each in walk(ref, blocks) if not each.depth)


def _block(data: bytes, size: int, depth: int, into: Blocks) -> Ref:
    digest = hashlib.sha256(data).digest()[:16]
    into[digest] = data
    return Ref(digest, size, depth)


def _branch(group: list[Ref], into: Blocks) -> Ref:
    entries = b"".join(_ENTRY.pack(ref.digest, ref.size) for ref in group)
    return _block(entries, sum(ref.size for ref in group), group[0].depth + 1, into)


def _sections(text: bytes, isolated: Iterable[bytes]) -> Iterator[bytes]:
    done = 0
    for section in isolated:
        start = text.index(section, done)
        yield from (text[done:start], section)
        done = start + len(section)
    yield text[done:]


def _leaves(text: bytes) -> Iterator[bytes]:
    cuts, previous = [0], 0
    if len(text) > _MAX_UNSPLIT_BYTES:
        for boundary in itertools.chain((match.start() + 1 for match in _MESSAGE_END.finditer(text)), [len(text)]):
            if boundary - previous >= MIN_BLOCK_BYTES:
                cuts += (previous, boundary)
            elif boundary - cuts[-1] >= MIN_BLOCK_BYTES and zlib.crc32(text[previous:boundary]) % 4 == 0:
                cuts.append(boundary)
            previous = boundary
    for start, end in itertools.pairwise([*cuts, len(text)]):
        for offset in range(start, end, _MAX_BLOCK_BYTES):
            yield text[offset : min(end, offset + _MAX_BLOCK_BYTES)]


def _groups(level: list[Ref]) -> Iterator[list[Ref]]:
    group: list[Ref] = []
    for ref in level:
        group.append(ref)
        if (len(group) > 1 and ref.digest[0] % 8 == 0) or len(group) == _MAX_BRANCH_ENTRIES:
            yield group
            group = []
    if group:
        yield group
