"""Direct access to the trajectory service's tables and event queue, bypassing its API."""

import uuid
from datetime import UTC, datetime

import aio_pika

from tests.support.postgres_and_rabbitmq import run_apart
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.trajectory.v1.service_pb2 import SummarizeUsageRequest
from wakeline_chassis.events import broker
from wakeline_chassis.events.envelope import Envelope
from wakeline_trajectory.store.tables import metadata


class ServiceState:
    def __init__(self, tenant):
        status, self._reader = tenant.platform.status(), tenant.member("reader-of-state")
        self._tenant, self._postgres, self._rabbitmq = tenant.name, status.postgres.url, status.rabbitmq.url

    def sql(self, query, *values):
        """Runs a query as the database administrator, with the tenant as `$1`."""
        return sql(self._postgres, query, self._tenant, *values)

    def rows(self):
        """Returns the tenant's row count in each table that has any rows, but for its spend, which outlives runs."""
        self._refresh_columns()
        tables = metadata.tables.keys() - {"daily_spend"}
        counts = (f"SELECT '{name}', count(*) FROM trajectory.{name} WHERE tenant_id = $1" for name in tables)
        return {name: count for name, count in self.sql(" UNION ALL ".join(counts)) if count}

    def wait_for_rows(self, rows):
        def reached():
            assert (now := self.rows()) == rows, now
            return True

        eventually(reached)

    def bytes(self):
        """Returns the uncompressed size of the tenant's rows. As text, each `bytea` byte takes two characters."""
        return sum(len(row) for row in self._dump()) // 2

    def holds(self, text):
        return any(text in row or text.encode().hex() in row for row in self._dump())

    def age(self, run_id, interval):
        self.sql(
            "UPDATE trajectory.runs SET create_time = create_time - $3::interval, update_time = update_time - $3"
            " WHERE tenant_id = $1 AND run_id = $2",
            run_id,
            interval,
        )

    def copy_run(self, run_id, copies, *, triggers=True, **changed):
        """Copies a run's row and its labels in SQL, as `RUN-1`, `RUN-2` and so on. `changed` has SQL by column."""
        role = "origin" if triggers else "replica"
        for table in ("runs", "labels"):
            names = [each.name for each in metadata.tables[table].c]
            values = ((changed | {"run_id": "run_id || '-' || n"}).get(name, name) for name in names)
            self.sql(
                f"INSERT INTO trajectory.{table} ({', '.join(names)}) SELECT {', '.join(values)}"
                f" FROM trajectory.{table}, generate_series(1, $3) AS n WHERE tenant_id = $1 AND run_id = $2"
                f" AND set_config('session_replication_role', '{role}', true) <> ''",
                run_id,
                copies,
            )

    def deliver(self, event):
        """Publishes an event, and waits until the service has acted on it."""
        envelope = Envelope(self._tenant, uuid.uuid4().hex, event.DESCRIPTOR.full_name, event.SerializeToString())

        async def publish():
            async with await aio_pika.connect(self._rabbitmq) as connection:
                exchange = await broker.declare_exchange(await connection.channel())
                await exchange.publish(envelope.to_amqp("test", datetime.now(UTC)), envelope.type)

        run_apart(publish())
        query = "SELECT FROM trajectory.inbox WHERE tenant_id = $1 AND event_id = $2"
        eventually(lambda: len(self.sql(query, envelope.event_id)))

    def _refresh_columns(self):
        self._reader.trajectory.SummarizeUsage(SummarizeUsageRequest())

    def _dump(self):
        self._refresh_columns()
        tables = (*metadata.tables, "outbox", "parked_events")
        rows = (f"SELECT t::text FROM trajectory.{name} t WHERE tenant_id = $1" for name in tables)
        return [row for (row,) in self.sql(" UNION ALL ".join(rows))]
