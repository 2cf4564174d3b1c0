"""Wires the service."""

from wakeline.services import SESSION_HISTORY
from wakeline_chassis.host import Host, run
from wakeline_chassis.settings import ServiceSettings
from wakeline_session_history.api.servicer import SERVICE, SessionHistoryServicer

MAX_REQUEST_BYTES = 40 * 2**20


async def wire(host: Host, _: ServiceSettings) -> None:
    host.serve(SERVICE, SessionHistoryServicer(host.database))


def main() -> None:
    run(SESSION_HISTORY, ServiceSettings, wire, max_request_bytes=MAX_REQUEST_BYTES)
