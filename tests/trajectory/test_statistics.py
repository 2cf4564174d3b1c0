"""Statistics agree with the runs that they describe, for every grouping and filter, and after every kind of change."""

import asyncio
import io
import json
import math
import random
import re
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import AsyncMock

import polars as pl
import pytest

import wakeline
from tests.support.trace_builders import SECONDS, during, request
from tests.trajectory.run_builders import ENDED, at, call
from wakeline import _usage_summary
from wakeline._usage_tally import Tally
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest, RecordRunsRequest, SummarizeUsageRequest
from wakeline_chassis.paging import Cursor
from wakeline_trajectory.api.responses import summary_message
from wakeline_trajectory.columnar.frames import SCHEMAS, encode, scan
from wakeline_trajectory.columnar.run_rows import frames_of
from wakeline_trajectory.domain.run import Header, Run
from wakeline_trajectory.domain.run_filter import RunFilter
from wakeline_trajectory.domain.tool_usage import MAX_TOOLS, rounded
from wakeline_trajectory.usecases import summarize_usage
from wakeline_trajectory.usecases.refresh_columns import ColumnRefresher
from wakeline_wording.feedback import parse_filter

DAY, NOW = 86_400, datetime.now(UTC)
KEYS = {
    "DAY": lambda run: datetime.fromtimestamp(SECONDS + run["start"], UTC).date().isoformat(),
    "AGENT": lambda run: run["agent_id"],
    "MODEL": lambda run: run["model"],
    "USER": lambda run: run["owner"],
    "VERSION": lambda run: run["agent_id"] + run["agent_version"],
    "LABEL": lambda run: run["labels"].get("team", ""),
    "REPOSITORY": lambda run: run["pull_request"].partition("#")[0],
}
FILTERS = [
    ({}, lambda run: True),
    ({"agent_id": "a", "agent_version": "2"}, lambda run: (run["agent_id"], run["agent_version"]) == ("a", "2")),
    ({"tool": "refund", "model": "o3"}, lambda run: "refund" in run["tools"] and run["model"] == "o3"),
    (
        {"repository": "BILLING", "labels": {"team": "red"}},
        lambda run: "/billing#" in run["pull_request"] and run["labels"].get("team") == "red",
    ),
    (
        {"owner": "author", "feedback": [parse_filter("score<3")]},
        lambda run: run["owner"] == "author" and run["score"] in (1, 2),
    ),
]


def moment(seconds):
    return {"seconds": SECONDS + int(seconds), "nanos": round(seconds % 1 * 10**6) * 1000}


def tool_step(step_id, name, seconds=1, failed=False):
    times = {"start_time": at(0), "end_time": moment(seconds)}
    return {"step_id": step_id, "kind": "STEP_KIND_TOOL_CALL", "name": name, "failed": failed, **times}


def percentile(values, percent):
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def assert_durations(statistics, seconds, error):
    found = [each.ToTimedelta().total_seconds() for each in (statistics.median_duration, statistics.p95_duration)]
    assert found == pytest.approx([percentile(seconds, each) if seconds else 0 for each in (50, 95)], rel=error)


def random_run(number, choose):
    return {
        "run_id": f"run-{number:03}",
        "owner": choose.choice(["author", "colleague", "third"]),
        "agent_id": choose.choice("ab"),
        "agent_version": choose.choice(["", "1", "2"]),
        "model": choose.choice(["gpt-4o", "o3"]),
        "pull_request": choose.choice(["", "acme/billing#1", "acme/billing#2", "acme/billing-ui#1"]),
        "labels": choose.choice([{}, {"team": "red"}, {"team": "blue", "tier": "red"}]),
        "termination": "TERMINATION_" + choose.choice(["COMPLETED", "FAILED", "STOPPED", "TIME_LIMIT", "UNSPECIFIED"]),
        "start": choose.randrange(3 * DAY),
        "seconds": round(choose.lognormvariate(1, 2), 6),
        "input": choose.randrange(1000),
        "tools": {
            name: round(choose.expovariate(1), 6) for name in choose.sample(["look", "refund", "mail"], number % 3)
        },
        "score": choose.choice([None] * 10 + [1, 2, 5]),
    }


def part_of(run):
    header = {name: run[name] for name in list(run)[:8]}
    steps = [tool_step(name, name, seconds, failed=seconds > 2) for name, seconds in run["tools"].items()]
    times = {"start_time": at(run["start"]), "end_time": moment(run["start"] + run["seconds"])}
    return {**header, **times, "steps": steps, "calls": [call("c", run["model"], input=run["input"], output=0)]}


def assert_describes(summary, statistics, runs):
    ended = [run for run in runs if run["termination"] != "TERMINATION_UNSPECIFIED"]
    failed = [run for run in ended if run["termination"] in ("TERMINATION_FAILED", "TERMINATION_TIME_LIMIT")]
    scores = [run["score"] for run in runs if run["score"]]
    assert (summary.runs, summary.usage.input.value) == (len(runs), sum(run["input"] for run in runs))
    assert (statistics.ended, statistics.failed) == (len(ended), len(failed))
    assert statistics.failure_rate == (len(failed) / len(ended) if ended else 0)
    assert_durations(statistics, [run["seconds"] for run in ended], 1e-9)
    expected = [("score", len(scores), pytest.approx(sum(scores) / len(scores)))] if scores else []
    assert [(each.name, each.count, each.mean) for each in statistics.feedback] == expected


def test_every_grouping_and_filter_agrees_with_counting_by_hand(operator, author):
    choose = random.Random(1)
    runs = [random_run(number, choose) for number in range(100)]
    operator.rpc.RecordRuns(RecordRunsRequest(runs=map(part_of, runs)))
    for run in (run for run in runs if run["score"]):
        operator.client.add_feedback(run["run_id"], "score", run["score"])

    for filters, matches in FILTERS:
        chosen = sorted(filter(matches, runs), key=lambda run: -run["start"])
        assert chosen
        assert operator.run_ids(page_size=30, **filters) == [run["run_id"] for run in chosen]
        for by, key in KEYS.items() if not filters else choose.sample(sorted(KEYS.items()), 2):
            summed = operator.statistics(by, label_key="team" * (by == "LABEL"), page_size=4, **filters)
            assert_describes(summed.total, summed.statistics, chosen)
            assert [each.agent_id + each.key for each in summed.groups] == sorted(set(map(key, chosen)))
            for each in summed.groups:
                assert_describes(
                    each.summary, each.statistics, [r for r in chosen if key(r) == each.agent_id + each.key]
                )

    by_tool = author.statistics("TOOL")
    own = [run for run in runs if run["owner"] == "author"]
    assert (by_tool.total.runs, [group.key for group in by_tool.groups]) == (len(own), ["look", "mail", "refund"])
    for group in by_tool.groups:
        seconds = [run["tools"][group.key] for run in own if group.key in run["tools"]]
        assert (group.summary.runs, group.statistics.failed) == (len(seconds), sum(each > 2 for each in seconds))
        assert_durations(group.statistics, seconds, 0.05)
        assert not group.summary.HasField("cost")

    assert [each.key for each in operator.statistics("LABEL", label_key="unused", largest_first=True).groups] == [""]
    assert not any(operator.statistics(by, owner="nobody").groups for by in ("TOOL", "DAY"))
    groups = operator.statistics("VERSION", largest_first=True, page_size=4).groups
    costs = [float(each.summary.cost.amount) for each in groups]
    assert (len(costs), costs) == (6, sorted(costs, reverse=True))


@pytest.mark.parametrize("batches", [1, 4, 9])
@pytest.mark.parametrize("largest_first", [False, True])
async def test_pages_are_the_same_however_the_runs_are_split_into_batches(batches, largest_first):
    """Each batch has earlier keys than the last, and a key that all share. Nine are too many to keep for ranking."""
    teams = ["all" if number % 3 == 0 else f"{999 - number}" for number in range(360)]
    runs = [
        Run(f"{number:03}", Header(labels={"team": team}, model="m"), NOW, NOW, by_model={"m": Tally(cost=number % 7)})
        for number, team in enumerate(teams)
    ]

    async def source(tables):
        for first in range(0, len(runs), len(runs) // batches):
            part = runs[first : first + len(runs) // batches]
            built = frames_of(part, {run.run_id: int(run.run_id) for run in part}, {})
            yield scan({name: [encode(built[name])] for name in tables})

    asked = SummarizeUsageRequest(group_by="USAGE_GROUPING_LABEL", label_key="team", page_size=100)
    asked.largest_first, found = largest_first, []
    filters = RunFilter.of_summary(asked, SimpleNamespace(sees_whole_tenant=True), NOW)
    while not found or asked.page_token:
        cursor = Cursor(asked, "acme")
        summed = await summarize_usage._summarize(source, filters, asked, cursor)
        assert summed.total.tally["runs"] == len(runs)
        found += [(position.key, each.tally["cost"]) for position, each in summed.groups.items()][:100]
        asked.page_token = summary_message(summed, asked.group_by, cursor).next_page_token
    costs = {team: sum(number % 7 for number, each in enumerate(teams) if each == team) for team in teams}
    assert found == sorted(costs.items(), key=lambda each: (-each[1] * largest_first, each[0]))


def test_a_member_with_few_of_the_tenants_runs_gets_the_same_figures_without_a_scan(operator, author, state):
    choose = random.Random(2)
    operator.rpc.RecordRuns(RecordRunsRequest(runs=[part_of(random_run(number, choose)) for number in range(60)]))
    author.record({"start_time": at(0), "end_time": at(5), "labels": {"team": "red"}, **ENDED})
    subrun = {"root_run_id": "r", "start_time": at(2 * DAY), "steps": [tool_step("s", "grep")]}
    author.record(subrun | {"calls": [call("c", "o3", input=10, output=0)]}, run_id="r.a")
    author.client.add_feedback("r.a", "helpful", False)

    def figures():
        scopes = [{"last_day": "2025-07-01"}, {"first_day": "2025-07-03"}, {"owner": "colleague"}, {"tool": "grep"}]
        return [author.statistics(by, **scope) for by in ("MODEL", "TOOL") for scope in scopes]

    scanned = figures()
    assert [each.total.runs > 0 for each in scanned] == [True, True, False, True] * 2
    # The chunks claim to be large, and cannot be read.
    state.sql("UPDATE trajectory.run_chunks SET size = 1e9, usage = '' WHERE tenant_id = $1")
    assert figures() == scanned
    state.sql("DELETE FROM trajectory.run_chunks WHERE tenant_id = $1")


async def test_few_scans_run_at_once_and_one_tenant_cannot_take_every_turn():
    nothing_waiting = SimpleNamespace(fetch=AsyncMock(return_value=[(None, None)]))
    columns = ColumnRefresher(SimpleNamespace(transaction=lambda _: nullcontext(nothing_waiting)), None)
    reading, at_once = [], []

    async def read(tenant):
        async with columns.reading(SimpleNamespace(tenant=tenant)):
            reading.append(tenant)
            at_once.append("".join(reading))
            await asyncio.sleep(0)
            reading.remove(tenant)

    await asyncio.gather(*map(read, "aaaabcde"))
    assert max(at_once, key=len) == "aab"


def test_rounding_a_tool_calls_duration_stays_within_the_stated_error():
    durations = [*range(1, 20_000), *(105 * 10**power for power in range(16))]
    assert max(abs(rounded(each) - each) / each for each in durations) < 0.05


def test_a_subrun_counts_as_part_of_its_root(operator):
    root = {"agent_version": "2", "labels": {"team": "red"}, "start_time": at(0), "end_time": at(10), **ENDED}
    operator.record(root | {"steps": [tool_step("s", "look")], "calls": [call("c", input=1, output=0)]})
    assert operator.summary().usage.input.value == 1
    subrun = {"root_run_id": "r", "start_time": at(DAY), "end_time": at(DAY + 1), "termination": "TERMINATION_FAILED"}
    steps = [tool_step("s", "look"), tool_step("t", "grep"), tool_step("u", "look", 9), tool_step("v", "look")]
    operator.record(subrun | {"steps": steps, "calls": [call("c", input=10, output=0)]}, run_id="r.a")
    operator.client.add_feedback("r.a", "helpful", False)

    (group,) = operator.statistics("VERSION", labels={"team": "red"}, tool="grep", last_day="2025-07-01").groups
    assert (group.key, group.summary.runs, group.summary.usage.input.value) == ("2", 1, 11)
    assert (group.statistics.ended, group.statistics.failed, group.statistics.median_duration.seconds) == (1, 0, 10)
    assert [dict(each.values) for each in group.statistics.feedback] == [{"false": 1}]
    grep, look = operator.statistics("TOOL").groups
    assert [(each.summary.runs, each.statistics.ended) for each in (grep, look)] == [(1, 1), (1, 4)]
    assert_durations(look.statistics, [1, 1, 1, 9], 1e-9)
    assert operator.run_ids(tool="grep") == ["r"]
    assert operator.run_ids(tool="grep", id_prefix="r", page_size=1) == ["r", "r.a"]
    assert operator.run_ids(tool="grep", feedback=[parse_filter("helpful")]) == ["r.a"]

    operator.delete("r.a")
    assert (operator.summary().usage.input.value, operator.run_ids(tool="grep")) == (1, [])


def test_figures_follow_late_and_repeated_spans_a_new_owner_and_changed_feedback(operator, author, trace):
    early = [trace.chat(2, 1, input=10, output=0), during(trace.tool(3, 1), 3, 5)]
    operator.export(*early)
    assert (operator.statistics().statistics.ended, author.summary().runs) == (0, 0)
    root = during(trace.agent(1, 0, {"user.id": "author", "gen_ai.agent.version": "7"}), -DAY, 8 - DAY)
    operator.export(root, *early)
    for value in (True, False):
        author.client.add_feedback(trace.id, "helpful", value)
        (day,) = author.statistics("DAY", agent_version="7").groups
        assert [(each.count, each.mean) for each in day.statistics.feedback] == [(1, value)]
    assert (day.key, day.summary.usage.input.value, day.statistics.p95_duration.seconds) == ("2025-06-30", 10, 8)
    assert [(each.key, each.statistics.ended) for each in author.statistics("TOOL").groups] == [("look", 1)]
    assert list(operator.groups("USER")) == ["author"]
    author.client.remove_feedback(trace.id, "helpful")
    assert not author.statistics().statistics.feedback


def test_an_erased_user_leaves_nothing_in_the_columns(author, endpoints_for, operator, state, erase_user):
    endpoints_for("leaver").record({"labels": {"leaver": "x"}, "steps": [tool_step("s", "leaver")]}, run_id="leaver")
    author.record(ENDED)
    operator.client.add_feedback("r", "mood", "leaver", author="leaver")

    def holding_the_name():
        (chunk,) = state.sql("SELECT * FROM trajectory.run_chunks WHERE tenant_id = $1")
        return {name for name in SCHEMAS if "leaver" in str(pl.read_parquet(io.BytesIO(chunk[name])).rows())}

    assert (operator.summary().runs, holding_the_name()) == (2, set(SCHEMAS))
    erase_user("leaver")
    assert (holding_the_name(), operator.summary().runs) == (set(), 1)


def test_runs_of_an_earlier_release_are_backfilled_with_their_tools(operator, state):
    operator.record({"start_time": at(0), "steps": [tool_step("s", "look", failed=True)], **ENDED})
    assert operator.summary().runs == 1
    # Enough copies for several batches. A replica's role fires no triggers, as with rows older than the migration.
    state.copy_run("r", 4100, by_tool="NULL", triggers=False)
    state.sql("UPDATE trajectory.runs SET by_tool = NULL WHERE tenant_id = $1 AND run_id = 'r'")
    state.sql("INSERT INTO trajectory.changed_runs VALUES ($1, 0, 'z', '9999-01-01')")

    while (summed := operator.statistics("TOOL")).catching_up:
        assert not summed.total.cost.complete
    assert (summed.total.runs, [(each.key, each.statistics.failed) for each in summed.groups]) == (4101, [("look", 1)])
    operator.delete("r-1")
    assert operator.summary().runs == 4100


def test_common_filters_find_the_few_runs_that_match_them_all(operator, state):
    for run_id, agent, team in (("a", "triage", "red"), ("b", "review", "blue")):
        operator.record({"start_time": at(DAY), "agent_id": agent, "labels": {"team": team}}, run_id=run_id)
        state.copy_run(run_id, 2100)
    for run_id in "xyz":
        operator.record({"start_time": at(0), "agent_id": "triage", "labels": {"team": "blue"}}, run_id=run_id)
    while operator.statistics().catching_up:
        pass
    assert operator.run_ids(agent_id="triage", labels={"team": "blue"}, page_size=2) == ["z", "y", "x"]
    assert operator.run_ids(agent_id="review", labels={"team": "red"}) == []


def test_an_abandoned_run_has_not_ended_and_is_listed_by_its_status(operator, state):
    for run_id in ("silent", "busy"):
        operator.record({"steps": [tool_step("s", "look")]}, run_id=run_id)
    state.age("silent", timedelta(hours=2))
    assert not operator.statistics().statistics.HasField("failure_rate")
    for termination, run_id in (("ABANDONED", "silent"), ("UNSPECIFIED", "busy")):
        assert operator.run_ids(tool="look", termination=f"TERMINATION_{termination}") == [run_id]


def test_the_tools_past_a_runs_limit_are_counted_under_no_name(author):
    author.record({"steps": [tool_step(f"s{number}", f"tool-{number}") for number in range(MAX_TOOLS + 5)]})
    calls = {each.key: each.statistics.ended for each in author.statistics("TOOL", page_size=1000).groups}
    assert (len(calls), calls[""], sum(calls.values())) == (MAX_TOOLS + 1, 5, MAX_TOOLS + 5)


def test_a_bad_grouping_or_repository_is_refused(author):
    for field, scope in (("label_key", {"by": "LABEL"}), ("label_key", {"label_key": "team"})):
        with pytest.raises(wakeline.InvalidArgument, match=field):
            author.statistics(**scope)
    with pytest.raises(wakeline.InvalidArgument, match="repository"):
        author.rpc.ListRuns(ListRunsRequest(repository="acme/billing#7"))
    author.record({"pull_request": "a (b) <é> [c]\\#1"})
    assert (author.summary(repository="a (b) <é> [c]\\").runs, author.run_ids(repository="a (b) <é> [c]\\")) == (
        1,
        ["r"],
    )


async def test_both_clients_read_all_pages_or_as_many_groups_as_are_wanted(author, monkeypatch):
    monkeypatch.setattr(_usage_summary, "_PAGE_SIZE", 2)
    author.rpc.RecordRuns(RecordRunsRequest(runs=[{"run_id": each, "labels": {"a:b": each}} for each in "vwxyz"]))
    assert [group.key for group in author.client.summarize_usage("label:a:b").groups] == list("vwxyz")
    async with wakeline.AsyncClient(token=author.token, addresses={"trajectory": author.at.grpc}) as client:
        summed = await client.summarize_usage("label:a:b", limit=3)
    assert ([group.key for group in summed.groups], bool(summed.next_page_token)) == (list("vwx"), True)
    with pytest.raises(ValueError, match="label:KEY"):
        author.client.summarize_usage("label")


@pytest.mark.parametrize(
    "attribute", ["gen_ai.agent.version", "langfuse.version", "langfuse.release", "service.version"]
)
def test_a_trace_has_the_version_that_its_resource_names(author, trace, attribute):
    export = request(trace.span(1))
    export.resource_spans[0].resource.attributes.add(key=attribute, value={"string_value": "7"})
    author.export_over_grpc(export)
    assert author.run(trace.id).agent_version == "7"


def test_a_recorded_run_and_a_run_of_the_runtime_have_a_version(tenant, operator):
    with wakeline.Recorder(client=operator.client, agent_id="own", agent_version="7"):
        pass
    reviewed = tenant.run(tenant.completed(tenant.connect().open()))
    assert re.fullmatch("1-[0-9a-f]{8}", reviewed.agent_version)
    groups = [(each.agent_id, each.key) for each in operator.statistics("VERSION").groups]
    assert groups == [("own", "7"), ("reviewer", reviewed.agent_version)]


def test_one_members_absurd_figures_do_not_break_the_tenants_statistics(author, operator):
    times = {"start_time": {"seconds": 0}, "end_time": {"seconds": 253_402_300_799}}
    dear = call("c", "", input=10**12, output=0) | {"price": {"input": "999999999999", "output": "1"}}
    author.record({**times, **ENDED, "model": "a (b", "steps": [tool_step("s", "look") | times], "calls": [dear]})
    for name in ("one", "other"):
        operator.client.add_feedback("r", "score", 1.7e308, author=name)
    summed = operator.statistics("TOOL", largest_first=True)
    assert (summed.total.cost.amount, summed.total.cost.complete) == ("1000000000000", False)
    assert summed.statistics.median_duration.seconds == pytest.approx(
        summed.groups[0].statistics.p95_duration.seconds, 0.05
    )
    assert json.loads(operator.cli("usage", "--by", "day", "--json").stdout)["groups"][0]["key"] == "1970-01-01"


def test_a_run_that_starts_at_the_last_possible_moment_is_counted_like_any_other(author):
    last = {"seconds": 253_402_300_799, "nanos": 999_999_999}
    author.record(
        {**ENDED, "start_time": last, "end_time": last, "steps": [tool_step("s", "look") | {"end_time": last}]}
    )
    assert [(each.key, each.summary.runs) for each in author.statistics("DAY").groups] == [("9999-12-31", 1)]
    assert author.run("r").start_time.seconds == last["seconds"]
