"""Implements `ParkedEventService`, which lists and replays the events that a service failed to handle."""

from dataclasses import dataclass

import sqlalchemy as sa

from wakeline.events.v1 import service_pb2 as pb
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.tables import parked_events
from wakeline_chassis.events.inbox import Inbox
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor

SERVICE = pb.DESCRIPTOR.services_by_name["ParkedEventService"]


@dataclass(frozen=True)
class ParkedEventServicer:
    database: Database
    inbox: Inbox

    async def ListParkedEvents(
        self, request: pb.ListParkedEventsRequest, caller: Caller
    ) -> pb.ListParkedEventsResponse:
        parked = parked_events.c
        async with self.database.transaction(caller) as tx:
            query = sa.select(parked.event_id, parked.type, parked.reason, parked.park_time)
            cursor, order = Cursor(request, caller.tenant), [parked.park_time, parked.event_id]
            page = await fetch_page(tx, query.where(tx.in_tenant(parked_events)), cursor, order=order)
        events = [pb.ParkedEvent(**row._asdict()) for row in page.items]
        return pb.ListParkedEventsResponse(events=events, next_page_token=page.next_token)

    async def ReplayParkedEvent(
        self, request: pb.ReplayParkedEventRequest, caller: Caller
    ) -> pb.ReplayParkedEventResponse:
        await self.inbox.replay(caller, request.event_id)
        return pb.ReplayParkedEventResponse()
