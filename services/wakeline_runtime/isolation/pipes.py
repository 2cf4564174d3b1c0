"""A child's standard streams.

They are real pipes. uvloop's own would be sockets, on which a script's `> /dev/stderr` fails.
"""

import asyncio
import os
from contextlib import ExitStack

_TAIL_BYTES = 4096
# The most that a pipe holds.
_READ_BYTES = 2**20


async def writer(stack: ExitStack, for_child: ExitStack) -> tuple[asyncio.StreamWriter, int]:
    loop = asyncio.get_running_loop()
    theirs, ours = os.pipe()
    for_child.callback(os.close, theirs)
    file = stack.enter_context(os.fdopen(ours, "wb", buffering=0))
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), file
    )
    stack.callback(_abort, transport)
    return asyncio.StreamWriter(transport, protocol, None, loop), theirs


def _abort(transport: asyncio.WriteTransport) -> None:
    if not transport.is_closing() or transport.get_write_buffer_size():
        transport.abort()


async def reader(stack: ExitStack, for_child: ExitStack, max_line_bytes: int) -> tuple[asyncio.StreamReader, int]:
    ours, theirs = os.pipe()
    for_child.callback(os.close, theirs)
    file = stack.enter_context(os.fdopen(ours, "rb", buffering=0))
    stream = asyncio.StreamReader(max_line_bytes)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(stream), file
    )
    stack.callback(transport.close)
    return stream, theirs


class Tail:
    """Drains a pipe, and keeps its end."""

    def __init__(self, stack: ExitStack, for_child: ExitStack) -> None:
        self._loop = asyncio.get_running_loop()
        self._kept = b""
        self._is_open = True
        self._ours, self.theirs = os.pipe()
        for_child.callback(os.close, self.theirs)
        stack.callback(self._close)
        os.set_blocking(self._ours, False)
        self._loop.add_reader(self._ours, self._drain)

    @property
    def text(self) -> str:
        # Word of an exit can overtake the last output.
        self._drain()
        return self._kept.decode(errors="ignore")

    def add(self, data: bytes) -> None:
        self._drain()
        self._kept = (self._kept + data)[-_TAIL_BYTES:]

    def _drain(self) -> None:
        if not self._is_open:
            return
        try:
            data = os.read(self._ours, _READ_BYTES)
        except BlockingIOError:
            return
        self._kept = (self._kept + data)[-_TAIL_BYTES:]
        if not data:
            self._loop.remove_reader(self._ours)

    def _close(self) -> None:
        self._drain()
        self._is_open = False
        self._loop.remove_reader(self._ours)
        os.close(self._ours)
