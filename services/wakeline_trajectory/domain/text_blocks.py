"""Cuts text into blocks that are named by their content, so that a run stores what it repeats only once.

Each call in an agent's loop repeats the conversation so far. Cuts depend only on the bytes around them, so a
repeated message gives the same blocks wherever it stands. The list of a text's blocks would itself grow with every
turn, so it is cut the same way, into a tree whose older branches are shared too.
"""

import hashlib
import itertools
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

Blocks = dict[bytes, bytes]

# A row costs about 200 bytes, so a short text is not worth cutting, nor a short message a block of its own.
_WHOLE_BYTES = 4096
MIN_BLOCK_BYTES = 256
_MAX_BLOCK_BYTES = 65536
# Where one message ends: in JSON, or in a span's flattened attributes.
_SEAM = re.compile(rb"\}[,\]]|\.role")
_ENTRY = struct.Struct("16sI")
_MAX_BRANCH_ENTRIES = 64


class Ref(NamedTuple):
    digest: bytes
    size: int
    # How many levels of branches lie between it and the text.
    depth: int = 0


def store(text: bytes, into: Blocks, apart: Iterable[bytes] = ()) -> Ref:
    """`apart` are stretches of the text, in order, that also occur by themselves, and so are cut by themselves."""
    if len(text) <= _WHOLE_BYTES:
        return _block(text, len(text), 0, into)
    level = [_block(leaf, len(leaf), 0, into) for stretch in _stretches(text, apart) for leaf in _leaves(stretch)]
    while len(level) > 1:
        level = [_branch(group, into) for group in _groups(level)]
    return level[0]


def children(branch: Ref, block: bytes) -> list[Ref]:
    return [Ref(digest, size, branch.depth - 1) for digest, size in _ENTRY.iter_unpack(block)]


def tree(ref: Ref, held: Blocks) -> Iterator[Ref]:
    """A text's branches and leaves, with the leaves in order."""
    yield ref
    for child in children(ref, held[ref.digest]) if ref.depth else ():
        yield from tree(child, held)


def whole(ref: Ref, held: Blocks) -> bytes:
    return b"".join(held[each.digest] for each in tree(ref, held) if not each.depth)


def _block(data: bytes, size: int, depth: int, into: Blocks) -> Ref:
    digest = hashlib.sha256(data).digest()[:16]
    into[digest] = data
    return Ref(digest, size, depth)


def _branch(group: list[Ref], into: Blocks) -> Ref:
    entries = b"".join(_ENTRY.pack(ref.digest, ref.size) for ref in group)
    return _block(entries, sum(ref.size for ref in group), group[0].depth + 1, into)


def _stretches(text: bytes, apart: Iterable[bytes]) -> Iterator[bytes]:
    done = 0
    for stretch in apart:
        start = text.index(stretch, done)
        yield from (text[done:start], stretch)
        done = start + len(stretch)
    yield text[done:]


def _leaves(text: bytes) -> Iterator[bytes]:
    cuts, previous = [0], 0
    if len(text) > _WHOLE_BYTES:
        for seam in itertools.chain((match.start() + 1 for match in _SEAM.finditer(text)), [len(text)]):
            if seam - previous >= MIN_BLOCK_BYTES:
                cuts += (previous, seam)
            elif seam - cuts[-1] >= MIN_BLOCK_BYTES and zlib.crc32(text[previous:seam]) % 4 == 0:
                cuts.append(seam)
            previous = seam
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
