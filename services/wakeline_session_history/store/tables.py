import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.session_pb2 import SessionSettings
from wakeline_chassis.database.columns import ID, TIME, Proto, UserText, column, tenant_table

metadata = sa.MetaData()

sessions = tenant_table(
    "sessions",
    metadata,
    column("session_id", ID),
    column("owner", ID),
    column("name", UserText),
    column("settings", Proto(SessionSettings)),
    column("labels", JSONB),
    column("digest", sa.LargeBinary),
    column("segment_id", sa.Uuid),
    column("head_position", sa.BigInteger),
    column("create_time", TIME),
    column("update_time", TIME),
    key=("session_id",),
)

entries = tenant_table(
    "entries",
    metadata,
    column("segment_id", sa.Uuid),
    column("position", sa.BigInteger),
    column("entry_id", ID),
    column("digest", sa.LargeBinary),
    column("body", Proto(Entry)),
    column("create_time", TIME),
    # A repeated append finds its first result here.
    sa.UniqueConstraint("tenant_id", "segment_id", "entry_id"),
    key=("segment_id", "position"),
)

chunks = tenant_table(
    "chunks",
    metadata,
    column("segment_id", sa.Uuid),
    column("content_id", ID),
    column("start", sa.BigInteger),
    column("data", sa.LargeBinary),
    key=("segment_id", "content_id", "start"),
)
