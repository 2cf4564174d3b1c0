"""The rules and the dashboard name what is really exported, and the gauges say what is really there."""

import re
from collections import defaultdict
from datetime import timedelta

import httpx
import pytest
from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.chart_files import ALERTS, DASHBOARD, PANEL_QUERIES, ROOT, RULES
from tests.support.sql import sql
from tests.support.waiting import soon
from wakeline.trajectory.v1.events_pb2 import RunCompleted
from wakeline_chassis.database.backlog_metrics import Backlog
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.migrate import migrate
from wakeline_chassis.database.provision import provision
from wakeline_chassis.events.envelope import Envelope
from wakeline_chassis.events.inbox import Inbox
from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.services import GITHUB_PUBLISHER, TRAJECTORY
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.publishing.worker import measure_publications
from wakeline_sandbox.control_types import Effect, Fault

QUERIES = [
    *(rule["expr"] for rule in RULES),
    *PANEL_QUERIES,
    *(variable["query"] for variable in DASHBOARD["templating"]["list"]),
]
# Prometheus adds these as it scrapes.
TARGET_LABELS = {"namespace", "job"}
gauge = REGISTRY.get_sample_value


def test_every_metric_and_label_that_is_named_is_exported(tenant):
    tenant.run(tenant.completed(tenant.connect().open()))
    # Cost reaches the metrics in the background, or as soon as a summary needs it.
    tenant.operator.summarize_usage("day")
    exported = defaultdict(list)
    for service in tenant.platform.status().services.values():
        for family in text_string_to_metric_families(httpx.get(f"{service.http}/metrics", trust_env=False).text):
            for sample in family.samples:
                exported[sample.name].append(sample.labels)

    for query in QUERIES:
        selectors = re.findall(r"\b(wakeline_\w+)(?:\{([^}]*)\})?", query)
        grouped = {label for labels in re.findall(r"by \((.*?)\)", query) for label in labels.split(", ")}
        for metric, matchers in selectors:
            named = {*grouped, *re.findall(r'(\w+)[=!]~?=?"', matchers)} - TARGET_LABELS
            equal = {name: value for name, value in re.findall(r'(\w+)="(.*?)"', matchers) if name in named}
            assert any(named <= set(labels) and equal.items() <= labels.items() for labels in exported[metric]), query
    assert len(set(re.findall(r"wakeline_\w+", " ".join(QUERIES)))) >= 12


def test_the_console_reports_no_database_that_it_cannot_reach(platform):
    exported = httpx.get(f"{platform.status().services['console'].http}/metrics", trust_env=False).text
    assert "wakeline_calls" in exported
    assert "wakeline_database_reachable" not in exported


def test_metrics_are_not_served_through_a_proxy(platform):
    for service in platform.status().services.values():
        forwarded = httpx.get(f"{service.http}/metrics", headers={"x-forwarded-for": "192.0.2.1"}, trust_env=False)
        assert forwarded.status_code == 404


@pytest.mark.parametrize("alert", ALERTS)
def test_the_guide_says_what_to_do_about_each_alert(alert):
    assert f"| `{alert}` |" in (ROOT / "docs" / "operations.md").read_text()


async def test_the_gauges_follow_the_outbox_parked_events_and_due_work(servers, unique):
    admin_url = servers.create_database(unique)
    roles = await provision(admin_url, TRAJECTORY.schema, lambda kind: kind)
    await migrate(roles.owner, TRAJECTORY)
    database = Database(roles.server, roles.worker, connections=2)
    backlog, kind = Backlog(database, ["chore"]), {"kind": "chore"}
    try:
        await backlog.sample()
        assert gauge("wakeline_outbox_age_seconds") == gauge("wakeline_parked_events") == 0
        assert gauge("wakeline_work_due", kind) == gauge("wakeline_work_held", kind) == 0

        for tenant in ("one", "other"):
            await Inbox(database, {}).park(Envelope(tenant, "event", "unknown", b""), "EVENT_UNREADABLE")
            async with database.transaction(service_caller(tenant)) as tx:
                tx.emit(RunCompleted())
                tx.schedule("chore", "due", tx.now - timedelta(minutes=10))
                tx.schedule("chore", "planned", tx.now + timedelta(days=1))
        backdate = "UPDATE trajectory.outbox SET create_time = create_time - interval '10 minutes'"
        sql(admin_url, backdate)
        await backlog.sample()
        assert gauge("wakeline_outbox_age_seconds") > 600
        assert gauge("wakeline_parked_events") == gauge("wakeline_work_due", kind) == 2
        assert gauge("wakeline_work_overdue_seconds", kind) > 600

        await Lease.claim(database, "chore", timedelta(hours=1), skip=[])
        await backlog.sample()
        assert (gauge("wakeline_work_due", kind), gauge("wakeline_database_reachable")) == (1, 1)
    finally:
        await database.close()

    locked_out = Database(roles.server, roles.worker.replace(":worker@", ":wrong@"), connections=2)
    await Backlog(locked_out, ["chore"]).sample()
    await locked_out.close()
    assert (gauge("wakeline_parked_events"), gauge("wakeline_database_reachable")) == (2, 0)


async def test_a_publication_counts_for_as_long_as_github_refuses_it(tenant):
    roles = tenant.platform.database_urls(GITHUB_PUBLISHER)
    database = Database(roles.server, roles.worker, connections=2)

    async def retrying():
        async with database.across_tenants() as connection:
            await measure_publications(connection)
        return gauge("wakeline_publications_retrying")

    async def counts(expected):
        return await retrying() == expected

    try:
        before = await retrying()
        tenant.connect()
        tenant.sandbox.inject(
            Fault("POST", "/reviews$", Effect.REFUSE, times=None, status=403, headers={"retry-after": "1"})
        )
        pull = tenant.open()
        await soon(lambda: counts(before + 1))
        assert gauge("wakeline_publication_retrying_age_seconds") > 0
        tenant.sandbox.clear_faults()
        tenant.completed(pull)
        assert await retrying() <= before
    finally:
        await database.close()
