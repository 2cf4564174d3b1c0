"""Lists parked events, which a service failed to process and set aside for replay."""

from collections.abc import Iterator
from typing import NamedTuple

import wakeline
from wakeline.events.v1.service_pb2 import ListParkedEventsRequest, ParkedEvent
from wakeline_cli.paging import iter_items


class Parked(NamedTuple):
    service: str
    event: ParkedEvent


def events(
    client: wakeline.Client, service: str, request: ListParkedEventsRequest, limit: int | None = None
) -> Iterator[Parked]:
    for event in iter_items(client.parked_events(service).ListParkedEvents, request, "events", limit):
        yield Parked(service, event)
