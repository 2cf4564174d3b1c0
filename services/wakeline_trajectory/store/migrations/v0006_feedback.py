"""Adds feedback on runs, steps and findings."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    create_tenant_table(
        "feedback",
        """
        run_id text COLLATE "C" NOT NULL,
        step_id text COLLATE "C" NOT NULL,
        finding_key text COLLATE "C" NOT NULL,
        name text COLLATE "C" NOT NULL,
        author text COLLATE "C" NOT NULL,
        value text COLLATE "C" NOT NULL,
        number double precision,
        comment bytea NOT NULL,
        position integer NOT NULL,
        create_time timestamptz NOT NULL,
        update_time timestamptz NOT NULL,
        owner text COLLATE "C" NOT NULL,
        sort_time timestamptz NOT NULL
        """,
        key="run_id, step_id, finding_key, name, author",
    )
    for name, columns, condition in (
        ("name", "name, sort_time, run_id", "name <> '' AND run_id <> ''"),
        ("name_and_owner", "name, owner, sort_time, run_id", "name <> '' AND owner <> ''"),
        ("value", "name, value, sort_time, run_id", "value <> '' AND run_id <> ''"),
        ("value_and_owner", "name, value, owner, sort_time, run_id", "value <> '' AND owner <> ''"),
        ("number", "name, number", "number > '-infinity'"),
        ("author", "author", "author <> ''"),
    ):
        op.execute(f"CREATE INDEX feedback_by_{name} ON feedback (tenant_id, {columns}) WHERE {condition}")
