"""Seeing what a platform really runs, whatever it reports."""

from contextlib import suppress

import psutil

from wakeline_cli.host.processes import Process


def family_of(pid):
    """A process and its descendants, each of which can later say whether it is still alive."""
    ancestor = Process.of(pid)
    return [ancestor, *ancestor.descendants()]


def still_alive(processes):
    return [process.pid for process in processes if process.alive]


def listening_addresses(processes):
    addresses = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            sockets = psutil.Process(process.pid).net_connections("tcp")
            addresses |= {socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN}
    return addresses
