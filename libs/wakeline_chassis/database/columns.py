"""SQLAlchemy column types and table builders that all service schemas use."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from google.protobuf.message import Message

# Ids compare by their bytes, so an order never depends on the server's locale.
ID = sa.Text(collation="C")
TIME = sa.DateTime(timezone=True)


class UserTime(sa.TypeDecorator[datetime]):
    """A column of times that callers choose. The driver returns the last microsecond of 9999 without its time zone."""

    impl = TIME
    cache_ok = True

    @property
    def python_type(self) -> type[datetime]:
        return datetime

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class UserText(sa.TypeDecorator[str]):
    """A column of user-supplied text. It is stored as bytes, because `text` and `jsonb` reject U+0000."""

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else value.encode()

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else value.decode()


class Proto(sa.TypeDecorator[Any]):
    """A column that stores a serialized protobuf message, for data that is read whole and never searched."""

    impl = sa.LargeBinary
    cache_ok = True

    def __init__(self, message_type: type[Message]) -> None:
        super().__init__()
        self.message_type = message_type

    def process_bind_param(self, value: Message | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else value.SerializeToString()

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> Message | None:
        return None if value is None else self.message_type.FromString(value)


def column(name: str, kind: Any, *, nullable: bool = False) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=nullable)


def tenant_table(name: str, metadata: sa.MetaData, *items: Any, key: tuple[str, ...]) -> sa.Table:
    """Defines a table whose primary key starts with `tenant_id`. An empty id is banned: it means no tenant is set."""
    return sa.Table(
        name,
        metadata,
        column("tenant_id", ID),
        *items,
        sa.PrimaryKeyConstraint("tenant_id", *key),
        sa.CheckConstraint("tenant_id <> ''"),
    )


def belongs_to(parent: sa.Table) -> sa.ForeignKeyConstraint:
    key = list(parent.primary_key.columns)
    return sa.ForeignKeyConstraint([part.name for part in key], key)


def is_one_of(ids: sa.ColumnElement[str], values: Iterable[str]) -> sa.ColumnElement[bool]:
    """Builds `ids = ANY(values)`. Unlike `IN`, this is one prepared statement for any number of values."""
    return ids == sa.any_(sa.literal(list(values), sa.ARRAY(sa.Text)))
