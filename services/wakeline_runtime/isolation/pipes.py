"""Creates the pipes for a child process's stdin, stdout and stderr.

They are real pipes because uvloop's subprocess streams are sockets, on which a script's `> /dev/stderr` fails.
"""

import asyncio
import os
from contextlib import ExitStack

_TAIL_BYTES = 4096
# The most that a pipe holds.
_READ_BYTES = 2**20


async def writer(stack: ExitStack, for_child: ExitStack) -> tuple[asyncio.StreamWriter, int]:
    loop = asyncio.get_running_loop()
    child_end, parent_end = os.pipe()
    for_child.callback(os.close, child_end)
    file = stack.enter_context(os.fdopen(parent_end, "wb", buffering=0))
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), file
    )
    stack.callback(_abort, transport)
    return asyncio.StreamWriter(transport, protocol, None, loop), child_end


def _abort(transport: asyncio.WriteTransport) -> None:
    if not transport.is_closing() or transport.get_write_buffer_size():
        transport.abort()


async def reader(stack: ExitStack, for_child: ExitStack, max_line_bytes: int) -> tuple[asyncio.StreamReader, int]:
    parent_end, child_end = os.pipe()
    for_child.callback(os.close, child_end)
    file = stack.enter_context(os.fdopen(parent_end, "rb", buffering=0))
    stream = asyncio.StreamReader(max_line_bytes)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(stream), file
    )
    stack.callback(transport.close)
    return stream, child_end


class Tail:
    """Continuously reads a pipe so that its writer never blocks, and keeps the last 4 KiB."""

    def __init__(self, stack: ExitStack, for_child: ExitStack) -> None:
        self._loop = asyncio.get_running_loop()
        self._kept = b""
        self._is_open = True
        self._parent_end, self.child_end = os.pipe()
        for_child.callback(os.close, self.child_end)
        stack.callback(self._close)
        os.set_blocking(self._parent_end, False)
        self._loop.add_reader(self._parent_end, self._drain)

    @property
    def text(self) -> str:
        # The exit report can arrive before the last output has been read.
        self._drain()
        return self._kept.decode(errors="ignore")

    def add(self, data: bytes) -> None:
        self._drain()
        self._kept = (self._kept + data)[-_TAIL_BYTES:]

    def _drain(self) -> None:
        if not self._is_open:
            return
        try:
            data = os.read(self._parent_end, _READ_BYTES)
        except BlockingIOError:
            return
        self._kept = (self._kept + data)[-_TAIL_BYTES:]
        if not data:
            self._loop.remove_reader(self._parent_end)

    def _close(self) -> None:
        self._drain()
        self._is_open = False
        self._loop.remove_reader(self._parent_end)
        os.close(self._parent_end)
