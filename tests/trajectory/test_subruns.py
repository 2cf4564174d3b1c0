"""Subruns: child runs whose usage counts as their parent's, and which are deleted with it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import wakeline
from tests.support.waiting import soon
from tests.trajectory.run_builders import ENDED, call
from tests.trajectory.service_client import flags
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest


def spend(writer, run_id, tokens, *, header=ENDED, is_subrun=True):
    parent = run_id.rpartition(".")[0]
    links = {"parent_run_id": parent, "root_run_id": run_id.partition(".")[0] if parent and is_subrun else ""}
    return writer.record({"calls": [call("c", input=tokens, output=0)], **links, **header}, run_id=run_id)


@pytest.fixture
def tree(author):
    for run_id, tokens in {"r": 1, "r.a": 10, "r.a.check": 100, "r.b": 1000}.items():
        spend(author, run_id, tokens)
    spend(author, "r.separate", 10_000, is_subrun=False)


def listed(reader, **filters):
    return {run.run_id: run.usage.input.value for run in reader.rpc.ListRuns(ListRunsRequest(**filters)).runs}


def test_a_run_includes_its_subruns_and_a_listing_counts_each_call_once(author, tree):
    run, summary = author.run("r"), author.summary(run_id="r")
    assert (flags(run.usage.input), run.model_calls) == ((1111, True, True), 4)
    assert (summary.usage, summary.cost) == (run.usage, run.cost)
    assert listed(author) == {"r": 1111, "r.separate": 10_000}
    assert listed(author, parent_run_id="r") == {"r.a": 110, "r.b": 1000, "r.separate": 10_000}
    for scope in ({}, {"run_id": "r", "include_descendants": True}):
        assert author.summary(**scope).usage.input.value == 11_111


def test_deleting_a_run_deletes_its_subruns_and_refuses_late_ones(author, tree):
    author.delete("r.a")
    assert listed(author, id_prefix="r") == {"r": 1001, "r.b": 1000, "r.separate": 10_000}
    author.delete("r")
    with pytest.raises(wakeline.NotFound):
        spend(author, "r.late", 5)
    assert (listed(author, id_prefix="r"), author.summary().usage.input.value) == ({"r.separate": 10_000}, 10_000)


async def test_only_the_root_is_announced_and_again_for_each_late_subrun(author, completions):
    spend(author, "r", 1, header={})
    spend(author, "r.early", 10, header={})
    author.record(ENDED)
    spend(author, "r.early", 10)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda number: spend(author, f"r.{number}", 100), range(5)))
    await soon(lambda: len(completions) >= 7)
    events = sorted(completions, key=lambda each: each.revision)
    assert [(each.run_id, *flags(each.usage.input)) for each in events] == [
        ("r", 11, True, False),
        *(("r", tokens, True, True) for tokens in range(11, 600, 100)),
    ]


def test_a_subrun_that_its_root_would_not_report_is_refused(author, operator):
    spend(author, "r", 1)
    spend(author, "r.a", 1)
    spend(operator, "review", 1, header={"owner": "author", "execution_id": "e"})
    for writer, run_id, root in (
        (author, "missing.a", "missing"),
        (author, "elsewhere", "r"),
        (author, "r.a.b", "r.a"),
        (author, "review.a", "review"),
        (operator, "r.foreign", "r"),
    ):
        with pytest.raises(wakeline.InvalidArgument, match="root_run_id"):
            writer.record({"root_run_id": root}, run_id=run_id)
    with pytest.raises(wakeline.AlreadyExists, match="root_run_id"):
        author.record({}, run_id="r.a")
