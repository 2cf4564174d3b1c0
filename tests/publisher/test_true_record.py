"""What the API says about tasks, approvals and webhooks is what happened, for operators and for members."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import wakeline
from tests.publisher.operator_actions import approvals, decide
from tests.support.cli_runner import Shell
from tests.support.external_agent_run import OutsideRun
from tests.support.tenant import CONNECTION
from tests.support.waiting import eventually
from wakeline._pull_request_filter import PullRequestFilter
from wakeline.publisher.v1 import admin_pb2, audit_pb2
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest, RecordRunsRequest
from wakeline_sandbox.client import Effect

NEEDS_APPROVAL = {"submit_review": "TOOL_RULE_REQUIRE_APPROVAL"}


def test_a_member_reads_every_run_and_publication_of_a_task_that_a_reply_reopened(tenant, repository):
    review = OutsideRun.on(tenant, repository)
    receipt = review.publish({})
    reply = review.answered("Because it is.")

    member, task_id = tenant.member().publisher, review.task.task_id
    runs = member.GetTask(pb.GetTaskRequest(task_id=task_id)).runs
    assert [run.run_id for run in runs] == [review.run_id, reply.run_id]

    def listed(kind, client=member):
        request = pb.ListTaskPublicationsRequest(task_id=task_id, kind=f"PUBLICATION_KIND_{kind}")
        return client.ListTaskPublications(request).publications

    assert [each.receipt for each in listed("ASSESSMENT")] == [receipt]
    assert [(each.run_id, each.text) for each in listed("COMMENT")] == [(reply.run_id, "Because it is.")]
    assert not any("TERMINATION" in each.detail for each in review.activity())
    with pytest.raises(wakeline.NotFound):
        listed("COMMENT", tenant.member("colleague").publisher)


def test_a_published_approval_cannot_be_taken_back(tenant, repository):
    run = OutsideRun.on(tenant, repository, tools=NEEDS_APPROVAL)
    receipt = run.submit({})
    assert [task.awaiting_approval for task in tenant.tasks(run.pull)] == [True]
    assert decide(tenant, approvals(tenant)[0], "APPROVED").revocable
    run.succeeded(receipt)

    with pytest.raises(wakeline.FailedPrecondition, match="cannot be taken back"):
        decide(tenant, approvals(tenant)[0], "REJECTED")

    assert [(each.status, each.revocable) for each in approvals(tenant)] == [
        (audit_pb2.APPROVAL_STATUS_APPROVED, False)
    ]
    assert [task.awaiting_approval for task in tenant.tasks(run.pull)] == [False]


def test_a_rejection_that_comes_after_the_last_write_has_left_is_void(tenant, repository):
    run = OutsideRun.on(tenant, repository, tools={"comment": "TOOL_RULE_REQUIRE_APPROVAL"})
    receipt = run.comment("Hello.")
    run.inject("POST", "/comments$", Effect.HOLD)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(decide, tenant, approvals(tenant)[0], "APPROVED")
        run.sandbox.wait_until_held()
        rejection = {"approval_id": approvals(tenant)[0].approval_id, "status": "APPROVAL_STATUS_REJECTED"}
        other = tenant.client(tenant.token("other", "operator"))
        other.github_admin.DecideApproval(admin_pb2.DecideApprovalRequest(**rejection))
        run.sandbox.release()
    run.succeeded(receipt)

    (approval,) = approvals(tenant)
    assert (approval.status, approval.decided_by) == (audit_pb2.APPROVAL_STATUS_APPROVED, "admin")
    assert "rejection_too_late" in [each.action for each in run.activity()]


def test_the_task_and_the_check_say_that_an_operator_rejected_the_review(tenant, repository):
    run = OutsideRun.on(tenant, repository, tools=NEEDS_APPROVAL)
    receipt = run.submit({})

    decide(tenant, approvals(tenant)[0], "REJECTED")

    assert (run.ended(receipt).code, tenant.task(run.pull).reason) == ("rejected", "rejected")
    (check,) = eventually(lambda: [each for each in run.published().checks if each.conclusion])
    assert (check.conclusion, check.title) == ("action_required", "Rejected by an operator")
    assert check.summary.startswith("An operator rejected this review.")


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("Acme/Billing#7", ("acme/billing", 7)),
        (" billing #7 ", ("billing", 7)),
        ("#7", ("", 7)),
        ("acme/billing.js", ("acme/billing.js", 0)),
        ("HTTPS://GitHub.com/Acme/billing/pull/7/files#diff-1", ("acme/billing", 7)),
        ("github.com/acme/billing/issues/7", ("acme/billing", 7)),
        ("http://ghe:8080/acme/billing.git", ("acme/billing", 0)),
        ("https://github.com/acme/billing/pulls?q=is%3Aopen", ("acme/billing", 0)),
        *((text, None) for text in ("", " ", "a b", "acme/billing#0", "acme/billing#x")),
    ],
)
def test_a_filter_is_parsed_in_every_form_that_people_paste(text, parsed):
    assert PullRequestFilter.parse(text) == (parsed and PullRequestFilter(*parsed))


def test_every_list_takes_every_form_of_filter_and_has_the_ignored_webhooks(tenant):
    pull = tenant.connect(agent_profile="").open()
    tenant.task(pull)
    tenant.sandbox.comment(pull, "Not for the App.", deliver=True)
    operator, name, place = tenant.operator, pull.repository.partition("/")[2], f"{pull.repository}#{pull.number}"
    others = (f"{pull.repository}-too#{pull.number}", f"{pull.repository}#{pull.number}0", "Ticket 12")
    runs = [{"run_id": f"r{index}", "pull_request": each} for index, each in enumerate((place, *others))]
    tenant.member().trajectory.RecordRuns(RecordRunsRequest(runs=runs))

    def found(text):
        deliveries = operator.github_admin.ListDeliveries(admin_pb2.ListDeliveriesRequest(pull_request=text))
        return (
            len(operator.publisher.ListTasks(pb.ListTasksRequest(repository=text)).tasks),
            [each.reason for each in deliveries.deliveries],
            sorted(run.run_id for run in operator.trajectory.ListRuns(ListRunsRequest(pull_request=text)).runs),
        )

    eventually(lambda: found(place) == (1, ["not_addressed", ""], ["r0"]))
    for text in (pull.html_url, place.upper(), f"{name.title()}#{pull.number}"):
        assert found(text) == (1, ["not_addressed", ""], ["r0"]), text
    for text in (pull.repository.upper(), name):
        assert found(text) == (1, ["not_addressed", ""], ["r0", "r2"]), text
    assert (found("Ticket 12"), found(f"{name}#999"), found(name[:-1])) == ((0, [], ["r3"]), *[(0, [], [])] * 2)


def test_a_delivery_names_the_person_who_is_not_linked_until_they_are_erased(tenant):
    tenant.operator.github_admin.CreateConnection(tenant.connection_request(agent_profile=""))
    pull, author = tenant.open(), tenant.sandbox.app().author

    delivery = tenant.delivery(pull)

    assert (delivery.reason, delivery.person, delivery.connection_id) == ("author_not_linked", author.login, CONNECTION)
    tenant.link(author, "leaver")
    Shell.of(tenant)("erase user leaver --yes")
    assert tenant.delivery(pull).person == ""
