"""Times summaries and listings of 1,000,000 varied runs, spread over a year and then over three days."""

import time
import timeit
from functools import partial

from tests.bench.measurements import Figure, Result
from tests.support.sql import sql
from tests.support.waiting import eventually
from tests.trajectory.run_builders import ENDED, at, call
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest, RecordRunsRequest, SummarizeUsageRequest
from wakeline_trajectory.store import tables
from wakeline_wording.feedback import parse_filter

RUNS, ROUNDS, PAGE = 1_000_000, 5, 20
_LIMIT = Figure("the limit", "ms", [1000])
_COMMON = {"agent_id": "agent-0", "labels": {"env": "production"}}
SUMMARIES = {
    "total": {},
    **{f"by {by}": {"group_by": by} for by in ("day", "agent", "model", "user", "version", "tool", "repository")},
    "by a label with 3 values": {"group_by": "label", "label_key": "env"},
    "by a label with a value for each run": {"group_by": "label", "label_key": "ticket"},
    "the dearest users": {"group_by": "user", "largest_first": True},
    "the dearest values of that label": {"group_by": "label", "label_key": "ticket", "largest_first": True},
    "by user, of an agent, a label and a tool": {"group_by": "user", **_COMMON, "tool": "tool-0"},
    "by tool, of a label and feedback": {"group_by": "tool", **_COMMON, "feedback": [parse_filter("helpful")]},
    "by version, of a repository and a model": {"group_by": "version", "repository": "repo-1", "model": "model-0"},
    "by day, of a user": {"group_by": "day", "owner": "user-4000"},
}
LISTINGS = {
    "a common label and agent": _COMMON,
    "a common label and a rare agent": {**_COMMON, "agent_id": "rare"},
    "common feedback and a rare status": {"feedback": [parse_filter("helpful")], "termination": "TERMINATION_STOPPED"},
    "a common label and a rare version": {**_COMMON, "agent_id": "", "agent_version": "rare"},
    "a common tool": {"tool": "tool-0"},
    "a rare tool": {"tool": "rare"},
}


def _skewed(choices, salt):
    """SQL for a number below `choices` that depends on the run's number. Low ones are much the commonest."""
    return f"floor({choices} * ((hashint4extended(n, {salt}) & 65535) / 65536::float8) ^ 3)::int"


def measure(stage):
    platform = stage.platform()
    for days in (365, 3):
        tenant = stage.tenant(platform)
        load(tenant, days)
        started = time.monotonic()
        eventually(partial(is_caught_up, tenant), timeout=3600)
        yield Result(f"statistics {days} days: backfill", Figure("1,000,000 runs", "s", [time.monotonic() - started]))
        for name, timed in calls(tenant.operator).items():
            rounds = [1000 * seconds for seconds in timeit.repeat(timed, number=1, repeat=ROUNDS)]
            yield Result(f"statistics {days} days: {name}", Figure("1,000,000 runs", "ms", rounds), _LIMIT, at_most=1)


def load(tenant, days):
    """Records the rare runs, which are the oldest, and adds the rest in SQL, as if they predated an upgrade."""
    url, client = tenant.platform.status().postgres.url, tenant.operator
    tool = {"step_id": "s", "kind": "STEP_KIND_TOOL_CALL", "name": "rare", "start_time": at(0)}
    rare = {"agent_id": "rare", "agent_version": "rare", "labels": {"env": "production"}, "start_time": at(0)}
    rare |= {"termination": "TERMINATION_STOPPED", "steps": [tool], "calls": [call("c", input=1, output=1, cached=0)]}
    client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": f"rare-{n}", **rare} for n in range(PAGE)]))
    for number in range(PAGE):
        client.add_feedback(f"rare-{number}", "helpful", True)
    client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": "first", "start_time": at(0), **rare, **ENDED}]))

    ours = "tenant_id = $1 AND set_config('session_replication_role', 'replica', true) <> ''"
    names, varied = [each.name for each in tables.runs.c], _varied_columns(days)
    for statement in (
        f"""INSERT INTO trajectory.runs ({", ".join(names)})
        SELECT {", ".join(varied.get(each, each) for each in names)}
        FROM trajectory.runs, generate_series(1, {RUNS - PAGE - 1}) AS n WHERE {ours} AND run_id = 'first'""",
        f"""INSERT INTO trajectory.labels SELECT tenant_id, run_id, 'env', labels ->> 'env', owner, sort_time
        FROM trajectory.runs WHERE {ours} ORDER BY run_id ON CONFLICT DO NOTHING""",
        f"""INSERT INTO trajectory.feedback SELECT tenant_id, run_id, '', '', 'helpful', owner, (run_id < '3')::text,
        (run_id < '3')::int, '', 1, now(), now(), owner, sort_time
        FROM trajectory.runs WHERE {ours} AND run_id < '4'""",
        "INSERT INTO trajectory.changed_runs VALUES ($1, 0, '', '9999-01-01')",
    ):
        sql(url, statement, tenant.name)
    sql(url, "ANALYZE trajectory.runs, trajectory.labels, trajectory.feedback")


def _varied_columns(days):
    """Returns SQL for the columns that differ in the nth run. One run in four also calls a second model."""
    start = f"sort_time + interval '1 hour' + n * interval '{days} days' / {RUNS}"
    model, tokens = f"'model-' || {_skewed(8, 1)}", f"500 + {_skewed(60_000, 2)}"
    cost = f"({tokens}) * 2500000000000 + n * 10000000::bigint"
    known = ", ".join(f"'{name}_known', 1" for name in ("input", "output", "cached", "cost"))
    counts = f"""json_build_object('model_calls', 1 + n % 7, 'provider_attempts', 1 + n % 7, 'input', {tokens},
        'output', 20 + {_skewed(3000, 3)}, 'cached', {_skewed(500, 4)},
        'cost', {cost}, 'cost_minimum', {cost}, {known})"""
    tools = f"""json_build_object(
        'tool-' || {_skewed(10, 5)}, json_build_object(10000 * (1 + {_skewed(99, 6)}), 1, 2000000, 1, 'failed', n % 2),
        'tool-' || 10 + {_skewed(40, 7)}, json_build_object(1000 * (1 + {_skewed(99, 8)}), 1))"""
    return {
        "run_id": "md5(n::text)",
        "owner": f"'user-' || {_skewed(5000, 9)}",
        "agent_id": f"'agent-' || {_skewed(20, 10)}",
        "agent_version": f"left(md5((n * 30 / {RUNS})::text), 8)",
        "model": model,
        "pull_request": f"CASE WHEN n % 3 = 0 THEN 'acme/repo-' || {_skewed(300, 11)} || '#' || n / 100 ELSE '' END",
        "labels": f"""json_build_object('env', (ARRAY['production', 'staging', 'test'])[1 + {_skewed(3, 12)}],
            'customer', 'customer-' || {_skewed(50_000, 13)}, 'ticket', 'T-' || n)""",
        **dict.fromkeys(("sort_time", "start_time"), start),
        "end_time": f"{start} + (200 + {_skewed(60_000, 14)}) * interval '1 millisecond'",
        "termination": "1 + (n % 20 = 0)::int",
        "by_model": f"""CASE WHEN n % 4 = 0 THEN json_build_object({model}, {counts}, 'small', {counts})
            ELSE json_build_object({model}, {counts}) END""",
        "by_tool": tools,
    }


def is_caught_up(tenant):
    waiting = "SELECT FROM trajectory.changed_runs WHERE tenant_id = $1 LIMIT 1"
    return not sql(tenant.platform.status().postgres.url, waiting, tenant.name)


def calls(client):
    """Returns the calls to time, by name."""

    def summarize(group_by="unspecified", **fields):
        request = SummarizeUsageRequest(group_by=f"USAGE_GROUPING_{group_by.upper()}", **fields)
        summed = client.trajectory.SummarizeUsage(request)
        is_filtered = fields.keys() - {"label_key", "largest_first"}
        assert 0 < summed.total.runs < RUNS if is_filtered else summed.total.runs == RUNS

    def listed(**filters):
        assert len(client.trajectory.ListRuns(ListRunsRequest(page_size=PAGE, **filters)).runs) == PAGE

    summaries = {name: partial(summarize, **fields) for name, fields in SUMMARIES.items()}
    return summaries | {f"list {name}": partial(listed, **filters) for name, filters in LISTINGS.items()}
