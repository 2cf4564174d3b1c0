"""Times the filter by feedback on 10,000 and on 1,000,000 runs, every one of which has feedback."""

from functools import partial

from tests.bench.measurements import Figure, Result, alternate
from tests.bench.scenarios.growth import milliseconds
from tests.support.sql import sql
from tests.trajectory.run_builders import ENDED, at
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest, RecordRunsRequest
from wakeline_trajectory.store import tables
from wakeline_wording.feedback import parse_filter

ROUNDS, PAGE = 9, 20
# The columns that differ in the nth copy of a run. Recording them all would take an hour. Feedback does not arrive in
# the order of its runs, so the times are scattered.
_COPY = {"run_id": "'copy-' || lpad(n::text, 7, '0')", "sort_time": "sort_time + n % 997 * interval '1 hour'"}


def measure(stage):
    small = _calls(stage, stage.platform(), 10_000)
    large = _calls(stage, stage.platform(WAKELINE_RABBITMQ_URL=stage.servers.spare_rabbitmq_url), 1_000_000)
    for name, on_large in large.items():
        grown, before = alternate(ROUNDS, partial(milliseconds, on_large), partial(milliseconds, small[name]))
        figures = Figure("1,000,000 runs", "ms", grown), Figure("10,000 runs", "ms", before)
        yield Result(f"feedback {name}", *figures, at_most=2)


def _calls(stage, platform, runs):
    tenant = stage.tenant(platform)
    operator, member, newcomer = tenant.operator, tenant.member(), tenant.member("newcomer")
    _record(member, "first", 1, helpful=True)
    for table in (tables.runs, tables.feedback):
        names = [each.name for each in table.c]
        sql(
            platform.status().postgres.url,
            f"INSERT INTO trajectory.{table.name} ({', '.join(names)})"
            f" SELECT {', '.join(_COPY.get(name, name) for name in names)}"
            f" FROM trajectory.{table.name}, generate_series(1, $1) AS n"
            # A replica's role fires no triggers, so that no statistics are being built while the filters are timed.
            " WHERE set_config('session_replication_role', 'replica', true) <> ''",
            runs - 1,
        )
        sql(platform.status().postgres.url, f"ANALYZE trajectory.{table.name}")
    # What is rare is also oldest, so a filter that walks from the newest would read everything.
    for number in range(PAGE):
        _record(member, f"bad-{number}", 0, helpful=False)
        _record(newcomer, f"new-{number}", 0, helpful=True, score=0.5)
    return {
        "rare value": partial(_list, operator, "helpful=false"),
        "rare value, member": partial(_list, member, "helpful=false"),
        "common value": partial(_list, operator, "helpful=true"),
        "common value, rare owner": partial(_list, newcomer, "helpful=true"),
        "common value and rare name": partial(_list, operator, "helpful=true", "score"),
        "rare range": partial(_list, operator, "helpful<0.5"),
        "common range": partial(_list, operator, "helpful>0.5"),
        "set": partial(member.add_feedback, "first", "helpful", True),
    }


def _record(client, run_id, second, **feedback):
    client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": run_id, "start_time": at(second), **ENDED}]))
    for name, value in feedback.items():
        client.add_feedback(run_id, name, value)


def _list(client, *filters):
    request = ListRunsRequest(page_size=PAGE, feedback=map(parse_filter, filters))
    assert len(client.trajectory.ListRuns(request).runs) == PAGE
