"""A review uses few GitHub requests, and each of its objects appears once whichever request fails."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

import wakeline
from tests.support.check_github_openapi import check_exchange
from tests.support.external_agent_run import (
    MOST_REQUESTS,
    MOST_WRITES,
    TWENTY_FINDINGS,
    OutsideRun,
    github_ids,
    side_by_side,
)
from tests.support.tenant import Tenant
from tests.support.waiting import eventually
from wakeline.type.v1 import receipt_pb2
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.client import Effect

FINDINGS = TWENTY_FINDINGS[:2]


@dataclass(frozen=True)
class Step:
    """One GitHub request of a publication, described by a path pattern that matches on any pull request."""

    method: str
    path: str
    skip: int


def steps_of(requests):
    seen = Counter()
    for row in requests:
        route = re.sub(r"^/repos/[^/]+/[^/]+", "", row.path)
        path = re.sub(r"/\d+(?=/|$)", r"/\\d+", route) + "$"
        yield Step(row.method, path, seen[row.method, path])
        seen[row.method, path] += 1


@pytest.fixture
def start(tenant, repository):
    """Starts a run on a tenant, an installation and a repository of its own."""
    with snapshot(repository.path) as change, ExitStack() as tenants:

        def start(with_progress):
            own = tenants.enter_context(Tenant(tenant.platform, tenant.sandbox)).connect(agent_profile="")
            pull = own.sandbox.open_pull_request(change, installation_id=own.installation_id, deliver=not with_progress)
            if not with_progress:
                return OutsideRun(own, pull)
            own.sandbox.comment(pull, f"@{own.sandbox.app().slug} review", deliver=True)
            run = OutsideRun(own, pull)
            run.begin()
            run.succeeded(run.comment("Reviewing."))
            eventually(lambda: run.published().reactions)
            return run

        yield start


def publish(run):
    """Publishes a review and ends the run, retrying unanswered calls as an agent would."""

    def answered():
        try:
            receipt = run.publish(*FINDINGS)
            run.end()
        except (wakeline.Unavailable, wakeline.DeadlineExceeded):
            return None
        return receipt

    receipt = eventually(answered, 90)
    eventually(lambda: not run.published().reactions, 60)
    return receipt


def record_steps(run):
    since = run.requests()[-1].sequence
    assert_one_of_everything(run, publish(run), "no fault")
    return list(steps_of(run.requests(since)))


def assert_one_of_everything(run, receipt, scenario):
    published = run.published()
    found = {
        receipt_pb2.OBJECT_KIND_REVIEW: published.reviews,
        receipt_pb2.OBJECT_KIND_SUMMARY: [each for each in published.comments if each.author.endswith("[bot]")],
        receipt_pb2.OBJECT_KIND_CHECK: published.checks,
        receipt_pb2.OBJECT_KIND_FINDING: run.inline(),
    }
    assert [len(objects) for objects in found.values()] == [1, 1, 1, len(FINDINGS)], scenario
    for kind, objects in found.items():
        assert sorted(github_ids(receipt, kind)) == [each.id for each in objects], scenario
    assert "Reviewed." in published.comments[-1].body, scenario
    assert published.checks[0].conclusion == "failure", scenario


@pytest.mark.parametrize("begun", [False, True])
def test_twenty_findings_take_at_most_16_requests_and_4_writes(tenant, repository, begun):
    requests = OutsideRun.on(tenant, repository).publish_twenty_findings(begun=begun)
    made = [(row.method, row.path) for row in requests]
    assert len(made) <= MOST_REQUESTS, made
    assert sum(method != "GET" for method, _ in made) <= MOST_WRITES, made
    for row in requests:
        check_exchange(row)


def scenarios(start, effects):
    """Pairs each fault with each request of a plain review, and each write of a review that first posted progress."""
    plain, with_progress = (record_steps(start(each)) for each in (False, True))
    assert {step.method for step in (*plain, *with_progress)} == {"GET", "POST", "PATCH", "DELETE"}
    steps = [(False, step) for step in plain] + [(True, step) for step in with_progress if step.method != "GET"]
    return [(with_progress, step, effect) for with_progress, step in steps for effect in effects]


def start_with_fault(start, scenario):
    with_progress, step, effect = scenario
    run = start(with_progress)
    run.inject(step.method, step.path, effect, skip=step.skip)
    return run


def assert_each_survived(runs, receipts, scenarios):
    for run, receipt, scenario in zip(runs, receipts, scenarios, strict=True):
        assert_one_of_everything(run, receipt, scenario)
        assert [row.fault for row in run.requests() if row.fault] == [scenario[2]], scenario


@pytest.mark.slow
def test_each_object_appears_once_however_a_request_fails(start):
    each = scenarios(start, [Effect.REFUSE, Effect.STORE_THEN_FAIL, Effect.STORE_THEN_DROP])
    runs = side_by_side(lambda scenario: start_with_fault(start, scenario), each)

    assert_each_survived(runs, side_by_side(publish, runs), each)


@pytest.mark.slow
def test_each_object_appears_once_wherever_the_publisher_is_killed(start, tenant, platform):
    each = scenarios(start, [Effect.STORE_THEN_HOLD])
    runs = side_by_side(lambda scenario: start_with_fault(start, scenario), each)

    with ThreadPoolExecutor(len(runs)) as threads:
        receipts = threads.map(publish, runs)
        tenant.sandbox.wait_until_held(len(runs))
        platform.kill("github-publisher")
        tenant.sandbox.release()
        assert_each_survived(runs, list(receipts), each)


@pytest.mark.parametrize("duplicated", ["comments", "reviews"])
def test_a_later_sweep_finds_what_a_lag_longer_than_the_window_duplicated(tenant, repository, duplicated):
    run = OutsideRun.on(tenant, repository)
    run.inject("POST", f"/{duplicated}$", Effect.STORE_THEN_FAIL, hide_for=3600)
    receipt = run.publish({})
    assert len(getattr(run.published(), duplicated)) == 2

    run.sandbox.end_lag(run.pull)
    (sweep,) = [each for each in run.receipts() if each.kind == receipt_pb2.PUBLICATION_KIND_SWEEP]
    assert sweep.status == receipt_pb2.PUBLICATION_STATUS_PENDING
    run.retry(sweep)
    run.succeeded(sweep)

    assert [each.id for each in run.published().comments] == github_ids(receipt, receipt_pb2.OBJECT_KIND_SUMMARY)
    reported = [each.action for each in run.activity()].count("duplicate_review")
    assert (len(run.published().reviews), reported) == ((2, 1) if duplicated == "reviews" else (1, 0))
