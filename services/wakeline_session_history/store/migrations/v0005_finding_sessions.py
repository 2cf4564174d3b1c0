"""Adds what finds a session by its title or its last activity. A worker fills it in, so no table is scanned."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table, insert_for_each_tenant

revision = "0005"
down_revision = "0004"

_MINUTE = "date_bin('1 minute', {}.update_time, 'epoch')"


def upgrade() -> None:
    op.execute(
        """
        ALTER TABLE sessions
            ADD COLUMN opening bytea NOT NULL DEFAULT '',
            ADD COLUMN keywords text COLLATE "C" NOT NULL DEFAULT ''
        """
    )
    create_tenant_table(
        "session_activity",
        'session_id text COLLATE "C" NOT NULL, owner text COLLATE "C" NOT NULL, minute timestamptz NOT NULL',
        key="session_id",
    )
    op.execute(
        "CREATE INDEX session_activity_latest ON session_activity (tenant_id, minute) WHERE minute > '-infinity'"
    )
    op.execute(
        "CREATE INDEX session_activity_latest_by_owner ON session_activity (tenant_id, owner, minute) WHERE owner <> ''"
    )
    op.execute(
        f"""
        CREATE FUNCTION note_activity() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
            IF NEW.delete_time IS NULL THEN
                INSERT INTO session_activity VALUES (NEW.tenant_id, NEW.session_id, NEW.owner, {_MINUTE.format("NEW")})
                ON CONFLICT (tenant_id, session_id) DO UPDATE SET minute = excluded.minute;
            ELSE
                DELETE FROM session_activity WHERE tenant_id = NEW.tenant_id AND session_id = NEW.session_id;
            END IF;
            RETURN NULL;
        END $$
        """  # noqa: S608
    )
    op.execute("CREATE TRIGGER first_activity AFTER INSERT ON sessions FOR EACH ROW EXECUTE FUNCTION note_activity()")
    # A session without keywords is from before this migration, and may have no row yet.
    op.execute(
        f"""
        CREATE TRIGGER later_activity AFTER UPDATE ON sessions FOR EACH ROW
        WHEN ({_MINUTE.format("OLD")} <> {_MINUTE.format("NEW")} OR NEW.delete_time IS NOT NULL OR OLD.keywords = '')
        EXECUTE FUNCTION note_activity()
        """
    )
    # The second pass is for the sessions that older replicas create during a rolling upgrade.
    for subject, delay in (("first", "0"), ("second", "1 day")):
        values = f"'titles', '{subject}', now() + interval '{delay}', 0, ''"
        insert_for_each_tenant("sessions", "work", "kind, subject, due_time, failures, traceparent", values)
