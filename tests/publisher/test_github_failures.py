"""A review is published once, or cancelled, when GitHub fails, lags or changes during its publication."""

import pytest

from tests.support.external_agent_run import OutsideRun, github_ids
from tests.support.waiting import eventually
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_CANCELLED, PUBLICATION_STATUS_PENDING
from wakeline_sandbox.client import Effect

LOST_ANSWERS = pytest.mark.parametrize(
    ("effect", "status"),
    [(Effect.STORE_THEN_FAIL, 502), (Effect.STORE_THEN_DROP, 502), (Effect.STORE_THEN_FAIL, 422)],
    ids=["502", "dropped", "422"],
)
# Two thirds of the settling window, as 20 seconds are of the default one.
LAG_SECONDS = 1.3


@pytest.fixture
def run(tenant, repository):
    return OutsideRun.on(tenant, repository)


def assert_published_once(run, receipt):
    published = run.published()
    (review,), (summary,), (check,) = published.reviews, published.comments, published.checks
    assert (review.state, len(review.comments), check.conclusion) == ("COMMENTED", 1, "failure")
    assert github_ids(receipt, receipt_pb2.OBJECT_KIND_REVIEW) == [review.id]
    assert github_ids(receipt, receipt_pb2.OBJECT_KIND_SUMMARY) == [summary.id]
    assert "not inline" not in summary.body, "the finding is inline, so it has not moved to the summary"


@LOST_ANSWERS
def test_a_review_whose_response_is_lost_is_not_sent_again(run, effect, status):
    run.inject("POST", "/reviews$", effect, status=status)

    assert_published_once(run, run.publish({}))
    assert [row.fault for row in run.requests() if row.method == "POST" and row.path.endswith("/reviews")] == [effect]


@LOST_ANSWERS
def test_a_review_that_github_lists_late_is_not_sent_again(run, effect, status):
    run.inject("POST", "/reviews$", effect, status=status, hide_for=LAG_SECONDS)

    assert_published_once(run, run.publish({}))
    assert [row.fault for row in run.requests() if row.method == "POST" and row.path.endswith("/reviews")] == [effect]


@pytest.mark.parametrize("deliver", [True, False], ids=["with its webhook", "unannounced"])
def test_a_push_before_publication_cancels_the_review(run, repository, deliver):
    run.begin()
    receipt = run.stalled(lambda: run.submit({}))
    run.push(repository, {"app.txt": "newer\n"}, deliver=deliver)
    run.skip_the_wait()

    ended = run.ended(receipt)
    assert (ended.status, ended.code) == (PUBLICATION_STATUS_CANCELLED, "stale_head")
    (conclusion,) = eventually(lambda: [c.conclusion for c in run.published().earlier_checks if c.conclusion])
    assert conclusion not in ("success", "neutral")
    published = run.published()
    assert (published.reviews, published.comments, published.checks) == ([], [], [])


def test_a_leftover_pending_review_does_not_block_publication(run):
    run.sandbox.leave_pending_review(run.pull)

    assert_published_once(run, run.publish({}))


def test_a_401_for_a_fresh_token_is_retried(run, platform):
    run.sandbox.refuse_fresh_token(run.pull.installation_id)
    receipt = run.stalled(lambda: run.submit({}))
    # Tokens are kept in memory, so the publication goes on with a fresh one.
    platform.kill("github-publisher")
    platform.wait_until_healthy()
    run.skip_the_wait()

    assert_published_once(run, run.succeeded(receipt))
    assert [row.status for row in run.requests() if row.status >= 400] == [403, 401]


def test_a_401_for_a_write_is_retried(run):
    run.inject("POST", "/reviews$", Effect.REFUSE, status=401, message="Bad credentials")

    assert_published_once(run, run.publish({}))
    assert [row.status for row in run.requests() if row.fault] == [401]


@pytest.mark.parametrize("deliver", [True, False], ids=["with its webhook", "unannounced"])
def test_a_review_follows_a_renamed_repository(run, deliver):
    receipt = run.stalled(lambda: run.submit({}))
    renamed = run.sandbox.rename_repository(run.pull, "renamed", deliver=deliver)
    run.skip_the_wait()

    receipt = run.succeeded(receipt)
    assert_published_once(run, receipt)
    assert all(f"/{renamed.repository}/" in each.url for each in receipt.objects)


@pytest.mark.parametrize("code", ["", "stale_head", "authorization_changed"])
def test_a_publication_outlasts_an_outage_and_is_then_authorized_again(run, repository, code):
    receipt = run.stalled(lambda: run.submit({}))
    run.inject("*", "", Effect.REFUSE, status=503, times=None)
    run.update("publications", "create_time = create_time - interval '1 hour'")
    run.update("throttles", "resume_time = now()")

    # Ten attempts are more than the eight failures that would end the publication.
    for _ in range(10):
        made = run.current(receipt).attempts
        run.retry(receipt)
        eventually(lambda made=made: run.current(receipt).attempts > made)
    waiting = run.current(receipt)
    assert (waiting.status, waiting.code) == (PUBLICATION_STATUS_PENDING, "github_unavailable")
    assert waiting.next_attempt_time.ToMilliseconds() / 1000 > run.requests()[-1].time

    if code == "stale_head":
        run.push(repository, {"app.txt": "newer\n"}, deliver=False)
    if code == "authorization_changed":
        run.sandbox.set_permission(run.pull.installation_id, "developer", "none")
    run.sandbox.clear_faults()
    run.retry(receipt)

    ended = run.ended(receipt)
    assert ended.code == code
    if code:
        assert (ended.status, run.published().reviews, run.published().comments) == (
            PUBLICATION_STATUS_CANCELLED,
            [],
            [],
        )
    else:
        assert_published_once(run, ended)
