"""Reserves loopback ports, so that two local platforms never choose the same one."""

import random
import socket
from contextlib import ExitStack

from wakeline_cli.errors import CliError, ExitCode

LOOPBACK = "127.0.0.1"

# Below the ephemeral range, from which an outgoing connection could take a port while its server restarts.
_FRESH_PORTS = range(20_000, 32_768)
_FRESH_TRIES = 200


class PortClaims(ExitStack):
    """Claims ports until it is closed.

    Seconds pass between picking a port and a server listening on it, and a second platform would find it
    free meanwhile. So a claim on a TCP port is a socket bound to the UDP port of the same number: every
    user's platforms see it, it is not in the server's way, and it ends with its process.
    """

    def claim(self, *preferred: int | None) -> int:
        """Returns the first free port of those preferred, or else a fresh one."""
        for port in (*preferred, *random.sample(_FRESH_PORTS, _FRESH_TRIES)):
            if port and self.try_claim(port):
                return port
        raise CliError(f"Found no free port on {LOOPBACK}.", ExitCode.UNAVAILABLE)

    def try_claim(self, port: int) -> bool:
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind((LOOPBACK, port))
            socket.create_server((LOOPBACK, port)).close()
        except OSError:
            claim.close()
            return False
        self.enter_context(claim)
        return True
