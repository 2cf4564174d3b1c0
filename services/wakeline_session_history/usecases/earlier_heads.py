"""Lists where a session's head stood before each of its rewinds."""

from wakeline.history.v1.service_pb2 import ListEarlierHeadsRequest, ListEarlierHeadsResponse
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor
from wakeline_chassis.protobuf import timestamp
from wakeline_session_history.store import segments, sessions
from wakeline_session_history.usecases import checkpoints

# Each head costs a few queries.
_MAX_PAGE_SIZE = 100


async def list_earlier_heads(tx: Transaction, request: ListEarlierHeadsRequest) -> ListEarlierHeadsResponse:
    session = await sessions.get(tx, request.session_id)
    page = await segments.rewinds(tx, session, Cursor(request, tx.tenant, max_size=_MAX_PAGE_SIZE))
    response = ListEarlierHeadsResponse(next_page_token=page.next_token)
    for rewind in page.items:
        head = await checkpoints.head_at(tx, session, rewind.earlier_head)
        response.heads.add(
            checkpoint_id=str(head.checkpoint),
            head_position=head.position,
            preview=head.preview_message(),
            rewind_time=timestamp(rewind.time),
            rewound_by=rewind.user,
        )
    return response
