"""A reviewer's policy decides which events start tasks, what the agent can read, and what is published."""

import io
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

import wakeline
from tests.publisher.operator_actions import approvals, decide, reconfigure, set_policy, wait_until_ended
from tests.support.tenant import CONNECTION
from tests.support.waiting import eventually
from wakeline.publisher.v1 import policy_pb2
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.admin_pb2 import ListPolicyRevisionsRequest
from wakeline.publisher.v1.assessment_pb2 import WithholdingReason
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline.publisher.v1.pull_request_pb2 import PullRequest
from wakeline_github_publisher.connections import policy as rules
from wakeline_github_publisher.entities.pull_request import Person, Pull, without_download_urls
from wakeline_github_publisher.tasks.admission import asks_for_review, text_after_mention

PERSON = Person("Dev", 1, is_bot=False)
PULL = Pull(PullRequest(author="Dev", base_ref="release/1", labels=["WIP"]), "a" * 40, "b" * 40, PERSON, True, False)
OPENED, MENTION = policy_pb2.TRIGGER_OPENED, policy_pb2.TRIGGER_MENTION


def effective(**policy):
    return rules.effective(Reviewer(policy=policy), 1)


@pytest.mark.parametrize(
    ("policy", "trigger", "pull", "reason"),
    [
        ({}, OPENED, PULL, None),
        ({}, policy_pb2.TRIGGER_ISSUE_OPENED, PULL, "event_not_enabled"),
        ({"events": [MENTION]}, OPENED, PULL, "event_not_enabled"),
        ({}, OPENED, replace(PULL, is_draft=True), "draft"),
        ({}, MENTION, replace(PULL, is_draft=True), None),
        ({"drafts": True}, OPENED, replace(PULL, is_draft=True), None),
        ({"authors": {"include": ["*"], "exclude": ["dev"]}}, OPENED, PULL, "author_excluded"),
        (
            {"authors": {"exclude": ["x[bot]"]}},
            OPENED,
            replace(PULL, metadata=PullRequest(author="x[bot]")),
            "author_excluded",
        ),
        ({"base_branches": {"include": ["main"]}}, OPENED, PULL, "base_branch_excluded"),
        ({"base_branches": {"include": ["release/*"]}}, OPENED, PULL, None),
        ({"labels": {"exclude": ["wip"]}}, MENTION, PULL, "label_excluded"),
        ({"labels": {"include": ["review"]}}, OPENED, PULL, "label_excluded"),
    ],
)
def test_the_policy_admits_or_refuses_each_event(policy, trigger, pull, reason):
    assert rules.event_refusal(effective(**policy), trigger, pull) == reason


@pytest.mark.parametrize(
    ("invokers", "trigger", "linked", "permission", "admitted"),
    [
        ("UNSPECIFIED", OPENED, True, "read", True),
        ("UNSPECIFIED", OPENED, True, "none", False),
        ("UNSPECIFIED", MENTION, False, "admin", False),
        ("MENTIONS_ONLY", OPENED, True, "admin", False),
        ("MENTIONS_ONLY", MENTION, False, "write", True),
        ("MENTIONS_ONLY", MENTION, False, "read", False),
        ("WRITE_ACCESS", OPENED, False, "write", True),
        ("WRITE_ACCESS", OPENED, True, "read", False),
        ("LISTED_AUTHORS", OPENED, False, "read", True),
    ],
)
def test_the_invokers_setting_decides_who_may_start_a_task(invokers, trigger, linked, permission, admitted):
    policy = effective(invokers=f"INVOKERS_{invokers}", listed_authors=["dev"])
    refusal = rules.person_refusal(policy, trigger, PERSON, linked=linked)
    assert (not refusal and rules.has_access(policy, permission, linked=linked)) == admitted
    assert rules.person_refusal(policy, trigger, replace(PERSON, is_bot=True), linked=linked) == "bot"


def test_an_override_changes_the_fields_that_it_names_for_its_repository_alone():
    override = {
        "repository_id": 1,
        "fields": ["ignored_paths", "passing_score"],
        "policy": {"passing_score": 0, "bots": True},
    }
    reviewer = Reviewer(policy={"ignored_paths": ["*.lock"], "drafts": True}, overrides=[override])
    one, other = rules.effective(reviewer, 1), rules.effective(reviewer, 2)
    assert (list(one.ignored_paths), one.passing_score, one.drafts, one.bots) == ([], 0, True, False)
    assert (list(other.ignored_paths), other.passing_score) == (["*.lock"], 5)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("@Wakeline", "review"),
        ("Thanks! @wakeline, please re-review.", "review"),
        ("@wakeline[bot] why is this wrong?", "question"),
        ("> @wakeline review\n\nI agree.", None),
        ("Say `@wakeline review`, or:\n```\n@wakeline\n```", None),
        ("@wakeline-staging review, or mail me@wakeline", None),
    ],
)
def test_a_mention_is_a_review_request_or_a_question(text, meaning):
    rest = text_after_mention(text, "wakeline[bot]")
    assert (None if rest is None else "review" if asks_for_review(rest) else "question") == meaning


def test_download_urls_are_stripped_and_other_links_stay():
    text = "![a](https://raw.githubusercontent.com/a/b/c?token=T) https://ghe.example/raw/x?a=1&token=T https://example.com/?q=1"
    assert without_download_urls(text) == "![a]([download URL removed]) [download URL removed] https://example.com/?q=1"


def test_ignored_paths_are_out_of_every_tools_reach_under_either_name(attach, repository):
    repository.commit({"docs/unchanged.txt": None, "moved.txt": "same\n", "deps.lock": "x\n"})
    run = attach(ignored_paths=["docs/", "*.lock"])
    listed = run.tools.ReadPullRequest(pb.ReadPullRequestRequest(section="SECTION_FILES")).files
    assert [file.path for file in listed] == ["app.txt"]
    for path in ("deps.lock", "moved.txt", "docs/unchanged.txt"):
        with pytest.raises(wakeline.InvalidArgument, match="ignored"):
            run.tools.ReadFile(pb.ReadFileRequest(path=path))
    archive = b"".join(chunk.data for chunk in run.tools.ReadArchive(pb.ReadArchiveRequest()))
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert tar.getnames() == ["app.txt"]
        assert tar.extractfile("app.txt").read() == (repository.path / "app.txt").read_bytes()
    with pytest.raises(wakeline.InvalidArgument, match=r"Remove deps\.lock"):
        run.submit(coverage={"reviewed_paths": ["app.txt", "deps.lock"]})
    assert run.submit(score=5).conclusion == "success"


def test_a_link_does_not_lead_to_an_ignored_file(attach, repository):
    repository.commit({"notes.txt": Path("docs/unchanged.txt")})
    run = attach(ignored_paths=["docs/"])
    with pytest.raises(wakeline.NotFound, match="Links are not followed"):
        run.tools.ReadFile(pb.ReadFileRequest(path="notes.txt"))
    assert run.tools.ReadFile(pb.ReadFileRequest(path="app.txt")).total_lines == 100


def withheld(tenant, receipt):
    found = tenant.member().publisher.GetPublication(pb.GetPublicationRequest(publication_id=receipt.publication_id))
    return {key: WithholdingReason.Name(reason).rpartition("_")[2] for key, reason in found.withheld.items()}


def test_what_is_withheld_follows_a_policy_that_changes_after_the_submission(attach, tenant):
    asking = {"tools": {"submit_review": "TOOL_RULE_REQUIRE_APPROVAL"}}
    run = attach(**asking)
    receipt = run.submit({"key": "mild", "severity": 1}, {"key": "grave", "severity": 3})
    assert withheld(tenant, receipt) == {"mild": "SEVERITY"}

    set_policy(tenant, minimum_severity="SEVERITY_INFO", ignored_paths=["app.txt"], **asking)
    decide(tenant, approvals(tenant)[0], "APPROVED")
    wait_until_ended(tenant, receipt)
    assert (withheld(tenant, receipt), run.published().reviews) == ({"mild": "PATH", "grave": "PATH"}, [])


def test_the_score_is_judged_by_the_snapshot_and_publishing_by_current_policy(attach, tenant):
    run = attach(passing_score=3)
    set_policy(tenant, passing_score=5, publish_inline=False, minimum_severity="SEVERITY_ERROR", categories=[1])
    findings = [
        {"key": "a", "severity": 3, "body": "Shown."},
        {"key": "b", "body": "Too mild."},
        {"key": "c", "severity": 3, "category": 2, "body": "Other category."},
    ]
    receipt = run.submit(*findings, score=3)
    assert receipt.conclusion == "success"
    assert withheld(tenant, receipt) == {"b": "SEVERITY", "c": "CATEGORY"}
    (summary,) = run.published().comments
    assert ["Shown." in summary.body, "Too mild." in summary.body, "Other" in summary.body] == [True, False, False]
    assert run.published().reviews == []

    request = ListPolicyRevisionsRequest(connection_id=CONNECTION, reviewer="review")
    revisions = tenant.operator.github_admin.ListPolicyRevisions(request).revisions
    assert [(each.reviewer.revision, each.reviewer.policy.passing_score, each.author) for each in revisions] == [
        (2, 5, "admin"),
        (1, 3, "admin"),
    ]
    assert run.task.policy_revision == 1


def test_without_a_summary_only_the_review_and_the_check_appear(attach):
    run = attach(publish_summary=False)
    run.submit(*({"key": str(number), "body": f"Finding {number}!"} for number in range(31)))
    assert "Finding 30!" in run.published().checks[0].summary
    assert [len(each) for each in (run.published().comments, run.published().reviews, run.published().checks)] == [
        0,
        1,
        1,
    ]


def test_a_bad_policy_is_refused_by_its_field(tenant):
    tenant.connect()
    for policy, field in [({"tools": {"shell": 2}}, "tools"), ({"ignored_paths": ["*a" * 9]}, r"ignored_paths\[0\]")]:
        with pytest.raises(wakeline.InvalidArgument, match=field):
            set_policy(tenant, **policy)


def test_each_reviewer_has_its_own_task_and_check(tenant):
    tenant.connect()
    second = {"name": "security", "agent_profile": "reviewer", "policy": {"advisory": True, "categories": [2]}}
    reconfigure(tenant, lambda settings: settings.reviewers.add(**second))
    pull = tenant.open()
    eventually(lambda: [check.status for check in tenant.sandbox.published(pull).checks] == ["completed"] * 2, 90)
    published = tenant.sandbox.published(pull)
    assert {check.name: check.conclusion for check in published.checks} == {
        "Wakeline / review": "failure",
        "Wakeline / security": "neutral",
    }
    assert sorted(len(review.comments) for review in published.reviews) == [1, 3]
