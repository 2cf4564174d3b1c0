"""Opens a listening socket, or says why not."""

import os
import socket

from wakeline_chassis.errors import StartupError
from wakeline_chassis.settings import Address


def listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(tuple(address), family=family, backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
        raise StartupError(f"Cannot listen on {address}: {cause}.") from None
