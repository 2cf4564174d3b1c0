"""The MCP server command that an external agent starts. It relays stdin and stdout to the runtime's Unix socket.

This script runs inside the agent's sandbox, where only the standard library can be imported.
"""

import os
import socket
import sys
import threading
from contextlib import suppress

_CHUNK_BYTES = 2**16


def _send(runtime: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(sys.stdin.fileno(), _CHUNK_BYTES):
            runtime.sendall(data)
        runtime.shutdown(socket.SHUT_WR)


def main() -> None:
    with socket.socket(socket.AF_UNIX) as runtime:
        runtime.connect(sys.argv[1])
        threading.Thread(target=_send, args=[runtime], daemon=True).start()
        with suppress(OSError):
            while data := runtime.recv(_CHUNK_BYTES):
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
