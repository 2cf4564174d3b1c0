"""Regression sets through the client and the command line."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import wakeline
from tests.erasure.test_retention_holds import survivors
from tests.support.cli_runner import Shell
from tests.support.entry_builders import History
from tests.trajectory.run_builders import ENDED, at
from wakeline.trajectory.v1.service_pb2 import DeleteRunRequest, RecordRunsRequest
from wakeline_trajectory.domain.regression_set import MAX_RUNS_PER_SET, MAX_SETS_PER_USER


def record(client, *run_ids, **fields):
    for start in range(0, len(run_ids), 100):
        runs = [
            {"run_id": each, "session_id": f"of-{each}", **ENDED, **fields} for each in run_ids[start : start + 100]
        ]
        client.trajectory.RecordRuns(RecordRunsRequest(runs=runs))


def ids(client, name):
    return [run.run_id for run in client.regression_set_runs(name)]


def test_a_set_is_created_filled_shown_and_deleted_from_the_command_line(tenant):
    member, shell = tenant.member(), Shell.of(tenant, "author", "member")
    for offset, run_id in enumerate(("good", "bad-old", "bad-new")):
        record(member, run_id, start_time=at(offset))
        member.add_feedback(run_id, "helpful", run_id == "good")
    assert "does not keep its runs" in shell("sets create refunds --description", "Made-up refunds")
    assert shell("sets add refunds --feedback helpful=false --last 1") == "Added 1 run. The set has 1.\n"
    assert shell("sets add refunds --feedback helpful=false") == "Added 1 run. The set has 2.\n"
    assert shell.json("sets add refunds go bad-new")["added"] == 1
    assert shell("sets remove refunds bad-n") == "Removed 1 run. The set has 2.\n"
    shown = shell.json("sets show refunds")
    assert (shown["description"], [run["run_id"] for run in shown["runs"]]) == ("Made-up refunds", ["good", "bad-old"])
    assert shell("sets list --run good").splitlines()[1].split()[:4] == ["refunds", "2", "0", "applies"]
    assert shell.json("sets list --run bad-new") == {"regression_sets": []}

    shell.fails(5, "sets exempt refunds")
    operator = Shell.of(tenant)
    assert "No set is named refunds" in operator.fails(3, "sets exempt refunds")
    operator("sets exempt author/refunds")
    assert operator("sets").splitlines()[1].split()[:4] == ["author/refunds", "2", "0", "exempt"]
    assert "1 regression set" in operator.run("tenants set --retention 36500d").stderr

    assert "either" in shell.fails(2, "sets add refunds")
    assert "either" in shell.fails(2, "sets add refunds good --agent any")
    assert "No run matches" in shell.fails(3, "sets add refunds --agent nobody")
    assert "--yes" in shell.fails(2, "sets delete refunds")
    shell("sets delete refunds --yes")
    assert "sets list" in shell.fails(3, "sets show refunds")
    assert shell.json("runs show good")["run_id"] == "good"


def test_a_member_is_told_that_saving_a_run_does_not_keep_it(tenant, caplog):
    member, shell = tenant.member(), Shell.of(tenant, "author", "member")
    record(member, "first", "second", "third")
    member.create_regression_set("refunds")
    assert "sets exempt author/refunds" in shell.run("sets add refunds first --json").stderr
    member.add_to_regression_set("refunds", "second")
    assert "does not keep its runs" in caplog.text
    tenant.operator.exempt_regression_set("author/refunds")
    assert "exempt" not in shell.run("sets add refunds third").stderr


def test_a_set_that_has_lost_runs_is_not_replayed_until_its_owner_accepts_that(tenant):
    member, shell = tenant.member(), Shell.of(tenant, "author", "member")
    record(member, "kept", "deleted")
    record(tenant.member("colleague"), "unseen")
    member.create_regression_set("refunds")
    tenant.operator.add_to_regression_set("author/refunds", ["kept", "deleted", "unseen"])
    for run_id in ("deleted", "unseen"):
        tenant.operator.trajectory.DeleteRun(DeleteRunRequest(run_id=run_id))

    with pytest.raises(wakeline.FailedPrecondition, match="lost 1 of its 2 runs"):
        ids(member, "refunds")
    replay = "replay --set refunds --profile reviewer --yes"
    assert "sets remove refunds --lost" in shell.fails(6, replay, "--fail-on", "uncompared>50%")
    assert "lost 1 of its 2 runs" in shell.fails(1, replay, "--detach")
    assert shell.json("sets show refunds")["lost_run_count"] == 1
    assert shell("sets remove refunds --lost") == "Removed 1 run. The set has 1.\n"
    assert (ids(member, "refunds"), tenant.operator.get_regression_set("author/refunds").lost_run_count) == (
        ["kept"],
        1,
    )


def test_a_member_sees_only_their_own_sets_and_runs(tenant):
    author, colleague = tenant.member(), tenant.member("colleague")
    for client, run_id in ((author, "hers"), (colleague, "his")):
        record(client, run_id)
        client.create_regression_set("same-name")
    with pytest.raises(wakeline.NotFound, match="his"):
        author.add_to_regression_set("same-name", ["hers", "his"])
    assert tenant.operator.add_to_regression_set("author/same-name", ["hers", "his"]) == 2

    assert author.remove_from_regression_set("same-name", "his") == 0
    assert (ids(author, "same-name"), author.get_regression_set("same-name").run_count) == (["hers"], 1)
    assert [(each.owner, each.run_count) for each in author.list_regression_sets()] == [("author", 1)]
    assert list(author.list_regression_sets(run_id="his")) == list(colleague.list_regression_sets(run_id="his")) == []
    assert not colleague.delete_regression_set("author/same-name")
    assert [each.run_count for each in tenant.operator.list_regression_sets()] == [2, 0]


def test_a_subrun_stands_for_its_root_and_a_replays_run_is_refused(tenant):
    client = tenant.operator
    record(client, "root")
    record(client, "root.part", root_run_id="root")
    record(client, "again", replay_id="replay", source_run_id="root")
    client.create_regression_set("reviews")
    assert (client.add_to_regression_set("reviews", ["root.part", "root"]), ids(client, "reviews")) == (1, ["root"])
    with pytest.raises(wakeline.FailedPrecondition, match="source instead: root"):
        client.add_to_regression_set("reviews", "again")
    assert client.remove_from_regression_set("reviews", "root.part") == 1


@pytest.mark.slow
def test_the_limits_hold_under_concurrent_calls(tenant):
    def succeeds(call, *arguments):
        try:
            return bool(call(*arguments))
        except wakeline.FailedPrecondition:
            return False

    client, run_ids = tenant.member(), [f"run-{n}" for n in range(MAX_RUNS_PER_SET + 4)]
    record(client, *run_ids)
    with ThreadPoolExecutor(4) as threads:
        names = [f"set-{n}" for n in range(MAX_SETS_PER_USER + 4)]
        assert sum(threads.map(lambda name: succeeds(client.create_regression_set, name), names)) == MAX_SETS_PER_USER
        client.add_to_regression_set("set-0", run_ids[5:])
        assert sum(threads.map(lambda each: succeeds(client.add_to_regression_set, "set-0", each), run_ids[:5])) == 1
    assert len(ids(client, "set-0")) == MAX_RUNS_PER_SET
    tenant.operator.exempt_regression_set("author/set-0")
    assert "--last" in Shell.of(tenant, "author", "member").fails(2, "sets add set-1 --status completed")
    # The holds of a full set take several events.
    held = {f"of-{each}" for each in ids(client, "set-0")[::100]}
    for session_id in held:
        History(client).create(session_id)
    assert survivors(tenant)[0] == held


async def test_the_async_client_does_the_same(tenant):
    record(tenant.operator, "r")
    async with wakeline.AsyncClient(home=tenant.platform.home, token=tenant.token("a/b", "operator")) as client:
        assert (await client.create_regression_set("s")).exempt_from_retention
        assert await client.add_to_regression_set("a/b/s", "r") == 1
        assert not (await client.exempt_regression_set("s", exempt=False)).exempt_from_retention
        assert [run.run_id async for run in client.regression_set_runs("s")] == ["r"]
        assert [each async for each in client.list_regression_sets()] == [await client.get_regression_set("s")]
        assert (await client.remove_from_regression_set("s", ["r"]), await client.delete_regression_set("s")) == (
            1,
            True,
        )
