"""What becomes of a published finding is recorded, reaches its runs as feedback, and is counted."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import wakeline
from tests.publisher.reviewed_pull import CHANGED, FIRST, SECOND, ReviewedPull
from tests.support.cli_runner import Shell
from tests.support.sql import sql
from tests.support.tenant import AUTHOR
from tests.support.waiting import eventually
from wakeline.publisher.v1 import audit_pb2
from wakeline.publisher.v1.outcome_pb2 import (
    FindingSummary,
    RefreshOutcomesRequest,
    SummarizeFindingsRequest,
    SummarizeFindingsResponse,
)
from wakeline.trajectory.v1.service_pb2 import DeleteRunRequest, RecordRunsRequest
from wakeline_sandbox.client import Effect


@pytest.fixture
def pull(tenant, repository):
    return ReviewedPull(tenant, repository)


def feedback(tenant, run_id):
    listed = tenant.member().list_feedback(run_id, author="_github")
    return {(each.finding_key, each.name): each.value.category or each.value.boolean for each in listed}


def record_run(client, run_id):
    client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": run_id}]))


def test_only_a_maintainers_thumb_counts_and_it_can_be_taken_back(tenant, pull):
    run_id = pull.run.run_id
    record_run(tenant.member(), run_id)
    for login in ("passer-by", "helper[bot]", f"{tenant.sandbox.app().slug}[bot]"):
        tenant.sandbox.set_permission(tenant.installation_id, login, "triage" if login == "passer-by" else "write")
        pull.react("first", "-1", login)
    pull.react("first", "confused")
    assert pull.refreshed() == {"first": "open", "second": "open"}

    pull.react("first", "-1")
    pull.react("second", "+1", "developer")
    assert pull.refreshed() == {"first": "thumbs_down by maintainer", "second": "thumbs_up by developer"}
    second = {("second", "outcome"): "thumbs_up", ("second", "accepted"): True}
    eventually(
        lambda: (
            feedback(tenant, run_id) == {("first", "outcome"): "thumbs_down", ("first", "accepted"): False, **second}
        )
    )

    pull.react("first", "-1", remove=True)
    assert pull.refreshed()["first"] == "open"
    eventually(lambda: feedback(tenant, run_id) == second)


def test_a_webhook_resolves_and_reopens_whatever_its_order(tenant, pull):
    resolved = pull.resolve("first")
    eventually(lambda: pull.outcomes()["first"] == "resolved by maintainer")
    assert tenant.delivery(resolved).status == audit_pb2.DELIVERY_STATUS_ACCEPTED

    late = pull.resolve("second", deliver=False)
    pull.resolve("second", reopen=True, deliver=False)
    pull.resolve("first", reopen=True, deliver=False)
    tenant.sandbox.redeliver(late.delivery_id)
    eventually(lambda: pull.outcomes() == {"first": "open", "second": "open"})


def test_an_omitted_finding_is_fixed_only_once_its_code_has_changed(tenant, pull):
    first_run = pull.run.run_id
    pull.review_push("moved\n" * 20 + CHANGED.replace("fifty\n", "fifty\nguard\n"), score=5)
    eventually(lambda: pull.outcomes(first=True) == {"first": "not_repeated", "second": "fixed"})
    # The run is recorded after its outcomes arrived.
    record_run(tenant.member(), first_run)
    fixed = {("second", "outcome"): "fixed", ("second", "accepted"): True}
    eventually(lambda: feedback(tenant, first_run) == {("first", "outcome"): "not_repeated", **fixed})

    # Resolving a thread that a review has closed rejects nothing.
    pull.resolve("first", deliver=False)
    assert pull.refreshed(first=True)["first"] == "not_repeated"
    pull.review_push(CHANGED.replace("ten\n", "right\n"), SECOND)
    eventually(lambda: pull.outcomes(first=True) == {"first": "fixed", "second": "open"})


@pytest.mark.slow
@pytest.mark.parametrize("how", ["incomplete", "renamed", "new key"])
def test_a_finding_is_not_fixed_by_a_review_that_proves_nothing(pull, how):
    edited = CHANGED.replace("ten\n", "TEN\n")
    if how == "incomplete":
        pull.review_push(edited, SECOND, complete=False)
    elif how == "renamed":
        pull.review_push({"app.txt": None, "moved.txt": CHANGED}, paths=["moved.txt"], score=5)
    else:
        pull.review_push(edited, FIRST | {"key": "again"}, SECOND)
    assert pull.refreshed(first=True)["first"] == ("open" if how == "incomplete" else "not_repeated")


@pytest.mark.slow
def test_a_thread_that_is_resolved_for_a_fix_is_not_a_rejection(pull):
    pull.resolve("first", deliver=False)
    assert pull.refreshed()["first"] == "resolved by maintainer"
    pull.review_push(CHANGED.replace("ten\n", "guard\nten\n"), SECOND)
    eventually(lambda: pull.outcomes(first=True)["first"] == "fixed")

    review = pull.review_push(CHANGED + "end\n", FIRST, SECOND)
    assert (dict(review.withheld), len(pull.run.inline())) == ({}, 3), "the fault is back, and is raised again"


def test_reads_keep_to_their_budget_and_publishing_does_not_wait_for_it(tenant, pull):
    assert not [each for each in pull.run.requests() if each.path == "/graphql"], "a first review reads no thread"
    for number in range(25):
        pull.react("first" if number % 2 else "second", "+1", f"stranger-{number}")
    since = pull.run.requests()[-1].sequence
    pull.refreshed()
    assert [each.path.rpartition("/")[2] for each in pull.run.requests(since)] == ["graphql", *["permission"] * 20]
    saved = "SELECT extract(epoch FROM now() - next_read_time) FROM github_publisher.throttles WHERE tenant_id = $1"
    ((seconds,),) = sql(tenant.platform.status().postgres.url, saved, tenant.name)
    assert 79 <= seconds / 12 < 82

    pull.run.update("throttles", "next_read_time = now() + interval '1 hour'")
    since = pull.run.requests()[-1].sequence
    with pytest.raises(wakeline.ResourceExhausted, match="used up"):
        pull.refreshed()
    assert pull.run.requests(since) == []
    pull.review_push(CHANGED + "end\n", FIRST, SECOND)


@pytest.mark.slow
def test_a_thumb_is_found_by_polling_until_the_pull_request_is_closed(tenant, pull):
    def next_read():
        due = "SELECT due_time - now() FROM github_publisher.work WHERE tenant_id = $1 AND kind = 'outcomes'"
        return [each for (each,) in sql(tenant.platform.status().postgres.url, due, tenant.name)]

    assert timedelta(minutes=4) < next_read()[0] <= timedelta(minutes=5)
    pull.react("first", "+1")
    pull.run.update("watches", "active_time = now() - interval '2 hours'")
    pull.run.update("work", "due_time = now()", "kind = 'outcomes'")
    eventually(lambda: pull.outcomes()["first"] == "thumbs_up by maintainer")
    eventually(lambda: (next_read()[0] or timedelta()) > timedelta(minutes=119))

    pull.react("second", "-1")
    tenant.sandbox.close_issue(pull.run.pull)
    eventually(lambda: pull.outcomes()["second"] == "thumbs_down by maintainer" and not next_read())


@pytest.mark.slow
def test_a_review_is_published_although_threads_cannot_be_read(pull):
    pull.run.inject("POST", "^/graphql", Effect.REFUSE, times=None)
    assert pull.review_push(CHANGED + "end\n", FIRST).publication.receipt.attempts == 1


def test_acceptance_is_counted_by_group_within_the_callers_scope(tenant, pull):
    pull.react("first", "+1")
    pull.react("second", "-1")
    third = {"key": "third", "line": 12, "category": 2, "body": "The token is logged."}
    pull.review_push(CHANGED + "end\n", FIRST, third, model="newer")
    member = tenant.member()

    def groups(by=None, **filters):
        summed = member.summarize_findings(by, **filters)
        return {
            (each.reviewer, each.key): (each.summary.accepted, each.summary.rejected, each.summary.open)
            for each in summed.groups
        }

    counts = {"published": 3, "accepted": 1, "rejected": 1, "thumbs_up": 1, "thumbs_down": 1, "open": 1}
    assert member.summarize_findings().total == FindingSummary(acceptance_rate=0.5, **counts)
    assert groups("model") == {("review", "older"): (1, 1, 0), ("review", "newer"): (0, 0, 1)}
    assert groups("category") == {("review", "correctness"): (1, 1, 0), ("review", "security"): (0, 0, 1)}
    assert groups(category="security", repository="PROJECT") == {("review", ""): (0, 0, 1)}
    assert groups(repository="another") == groups(until=datetime.now(UTC) - timedelta(hours=1)) == {}
    renamed = tenant.sandbox.rename_repository(pull.run.pull, "renamed").repository
    assert groups("repository") == {("review", renamed): (1, 1, 1)}
    pages = [member.publisher.SummarizeFindings(asked := SummarizeFindingsRequest(group_by=3, page_size=1))]
    asked.page_token = pages[0].next_page_token
    pages.append(member.publisher.SummarizeFindings(asked))
    assert [(page.groups[0].key, bool(page.next_page_token)) for page in pages] == [("newer", True), ("older", False)]

    async def summarize_async():
        async with wakeline.AsyncClient(home=tenant.platform.home, token=tenant.token(AUTHOR)) as client:
            return await client.summarize_findings("model", category="security")

    assert asyncio.run(summarize_async()) == member.summarize_findings("model", category="security")

    colleague = tenant.member("colleague")
    assert colleague.summarize_findings("repository") == SummarizeFindingsResponse(total={})
    assert colleague.summarize_findings(owner=AUTHOR).total == FindingSummary()
    with pytest.raises(wakeline.NotFound):
        colleague.publisher.RefreshOutcomes(RefreshOutcomesRequest(task_id=pull.run.task.task_id))
    assert Shell.of(tenant)("reviews acceptance --by model --csv").splitlines()[1:] == [
        '"review","newer","",1,0,0,0,0,0,1',
        '"review","older",0.5,2,0,1,1,0,0,0',
    ]


@pytest.mark.slow
def test_erasing_a_maintainer_removes_their_login_for_good_and_retention_removes_the_rest(tenant, pull, tmp_path):
    tenant.link(tenant.sandbox.account("maintainer"), "leaver")
    pull.react("first", "-1")
    assert pull.refreshed()["first"] == "thumbs_down by maintainer"

    Shell.of(tenant)("erase user leaver --yes --record", tmp_path / "erasures")
    assert pull.refreshed()["first"] == "thumbs_down"

    # The second review repeats one of the first's findings, and its agent never records its run.
    record_run(tenant.member(), first_run := pull.run.run_id)
    pull.review_push(CHANGED + "end\n", SECOND, complete=False)
    tenant.member().trajectory.DeleteRun(DeleteRunRequest(run_id=first_run))
    eventually(lambda: tenant.operator.summarize_findings().total.published == 1)
    assert (pull.outcomes(first=True), pull.outcomes()) == ({}, {"second": "open"})

    Shell.of(tenant)("tenants set --retention 1s")
    eventually(lambda: tenant.operator.summarize_findings().total.published == 0)
    watches = "SELECT subject FROM github_publisher.watches WHERE tenant_id = $1"
    assert not sql(tenant.platform.status().postgres.url, watches, tenant.name)
