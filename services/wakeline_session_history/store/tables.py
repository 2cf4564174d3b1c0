import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.session_pb2 import Session, SessionSettings
from wakeline_chassis.database.columns import ID, TIME, Proto, UserText, column, tenant_table
from wakeline_chassis.database.label_index import Labels

metadata = sa.MetaData()


def _newest(name: str, *leading: str, where: str = "delete_time IS NULL") -> sa.Index:
    return sa.Index(name, "tenant_id", *leading, "create_time", "session_id", postgresql_where=sa.text(where))


# No column that an append changes is indexed, so that an append touches no index of this table.
sessions = tenant_table(
    "sessions",
    metadata,
    column("session_id", ID),
    column("owner", ID),
    column("name", UserText),
    column("settings", Proto(SessionSettings)),
    column("labels", JSONB),
    column("source_session_id", ID),
    column("source_checkpoint_id", ID),
    column("tree_id", sa.Uuid),
    column("segment_id", sa.Uuid),
    column("base_position", sa.BigInteger),
    column("checkpoint_id", ID),
    column("entry_count", sa.BigInteger),
    column("preview", UserText),
    column("preview_position", sa.BigInteger),
    column("preview_truncated", sa.Boolean),
    column("summary_position", sa.BigInteger),
    column("open_calls", JSONB),
    column("revision", sa.BigInteger),
    column("create_time", TIME),
    column("update_time", TIME),
    column("delete_time", TIME, nullable=True),
    column("created_by", ID),
    column("alias", ID),
    column("opening", UserText),
    column("keywords", ID),
    _newest("sessions_newest"),
    _newest("sessions_newest_by_owner", "owner"),
    _newest("sessions_newest_by_source", "source_session_id", where="delete_time IS NULL AND source_session_id <> ''"),
    key=("session_id",),
)

labels = Labels(time=sessions.c.create_time, key=sessions.c.session_id)

# The minute in which each live session last changed. Triggers on `sessions` write it.
session_activity = tenant_table(
    "session_activity",
    metadata,
    column("session_id", ID),
    column("owner", ID),
    column("minute", TIME),
    sa.Index("session_activity_latest", "tenant_id", "minute", postgresql_where=sa.text("minute > '-infinity'")),
    sa.Index(
        "session_activity_latest_by_owner", "tenant_id", "owner", "minute", postgresql_where=sa.text("owner <> ''")
    ),
    key=("session_id",),
)

# The aliases of live sessions.
aliases = tenant_table(
    "aliases",
    metadata,
    column("session_id", ID),
    column("owner", ID),
    column("alias", ID),
    sa.Index("aliases_by_name", "tenant_id", "owner", "alias", unique=True),
    key=("session_id",),
)

# The first result of each change to a session. Its creation has the empty request id.
requests = tenant_table(
    "requests",
    metadata,
    column("session_id", ID),
    column("request_id", ID),
    column("digest", sa.LargeBinary),
    column("result", Proto(Session)),
    key=("session_id", "request_id"),
)

segments = tenant_table(
    "segments",
    metadata,
    column("segment_id", sa.Uuid),
    column("tree_id", sa.Uuid),
    column("session_id", ID),
    column("parent_id", sa.Uuid, nullable=True),
    column("base_position", sa.BigInteger),
    column("depth", sa.Integer),
    column("kept_position", sa.BigInteger, nullable=True),
    # These describe the rewind that moved the session to another segment.
    column("rewind_revision", sa.BigInteger),
    column("rewind_time", TIME, nullable=True),
    column("rewound_by", ID),
    sa.CheckConstraint("(parent_id IS NULL) = (base_position = 0)"),
    sa.Index("segments_of_tree", "tenant_id", "tree_id"),
    key=("segment_id",),
)

# Triggers on `entries` and `sessions` queue their changes for the search index.
entries = tenant_table(
    "entries",
    metadata,
    column("segment_id", sa.Uuid),
    column("position", sa.BigInteger),
    column("entry_count", sa.BigInteger),
    column("preview_position", sa.BigInteger),
    column("summary_position", sa.BigInteger),
    column("open_positions", sa.ARRAY(sa.BigInteger)),
    column("tree_id", sa.Uuid),
    column("kind", sa.SmallInteger),
    column("entry_id", ID),
    column("digest", sa.LargeBinary),
    # The whole encoded `Entry`, so that a page can be sent without rebuilding each entry. It may be compressed.
    column("body", sa.LargeBinary),
    # The size of the encoded `Entry`. Null in the rows of release 0.1.0, which are not compressed.
    column("entry_bytes", sa.Integer, nullable=True),
    # Indexed by tree, so that one lookup finds an id in a fork's own entries and in all that it inherits.
    sa.Index("entries_by_id", "tenant_id", "tree_id", "entry_id", "segment_id", unique=True),
    # System entries are rendered even if they precede the window, so they must be found without a scan.
    sa.Index(
        "entries_of_system",
        "tenant_id",
        "segment_id",
        "position",
        postgresql_where=sa.text(f"kind = {entry_pb2.ENTRY_KIND_SYSTEM}"),
    ),
    key=("segment_id", "position"),
)

chunks = tenant_table(
    "chunks",
    metadata,
    column("segment_id", sa.Uuid),
    column("position", sa.BigInteger),
    column("part", sa.Integer),
    column("start", sa.BigInteger),
    column("is_text", sa.Boolean),
    column("data", sa.LargeBinary),
    key=("segment_id", "position", "part", "start"),
)

# Every version of a session's state. A fork or a rewind needs the ones that were replaced.
state = tenant_table(
    "state",
    metadata,
    column("session_id", ID),
    # 0 for a key's current version, and `revision` for any other. The current ones are thus one range of the key.
    column("archived_as", sa.BigInteger),
    # The session's revision after the write.
    column("revision", sa.BigInteger),
    # The segment that the session was appending to, and the position from which the value holds.
    column("segment_id", sa.Uuid),
    column("position", sa.BigInteger),
    column("key", ID),
    # The checkpoint at `position`, if that entry is in an earlier segment.
    column("base_checkpoint_id", ID),
    # NULL records that the key was removed.
    column("value", sa.LargeBinary, nullable=True),
    key=("session_id", "archived_as", "key"),
)

shared_state = tenant_table(
    "shared_state",
    metadata,
    # Empty for a value that all of the tenant's users share.
    column("owner", ID),
    column("app", ID),
    column("scope", sa.Integer),
    column("key", ID),
    column("value", sa.LargeBinary),
    column("update_time", TIME),
    key=("owner", "app", "scope", "key"),
)

# The last entry that each run wrote to each session.
run_entries = tenant_table(
    "run_entries",
    metadata,
    column("session_id", ID),
    column("run_id", ID),
    column("last_checkpoint_id", ID),
    sa.Index("run_entries_by_run", "tenant_id", "run_id"),
    key=("session_id", "run_id"),
)

# The sessions that a run in a regression set needs. A released run keeps its row, with no sessions.
retention_holds = tenant_table(
    "retention_holds",
    metadata,
    column("run_id", ID),
    column("owner", ID),
    column("any_owner", sa.Boolean),
    column("session_ids", sa.ARRAY(sa.Text)),
    # For each of `session_ids`, how that id begins when it has a suffix.
    column("id_prefixes", sa.ARRAY(sa.Text)),
    key=("run_id",),
)

# The request that `retention_holds` answers. Both tables are empty between two sweeps.
hold_requests = tenant_table(
    "hold_requests",
    metadata,
    column("request_time", TIME),
    column("retention", sa.Interval),
    column("missing_parts", sa.Integer, nullable=True),
    key=(),
)
