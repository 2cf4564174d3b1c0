"""Secrets reach neither the publisher's tables nor GitHub, and altered code is never offered for committing."""

from dataclasses import fields

import pytest
from markdown_it import MarkdownIt

from tests.publisher.operator_actions import approvals, decide, wait_until_ended
from tests.support.git_repositories import LINES
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import DiffExcerpt, Finding
from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_PUBLISHED
from wakeline_github_publisher.entities.approval import Approval
from wakeline_github_publisher.entities.task import Task, Tool
from wakeline_github_publisher.publishing import rendering
from wakeline_github_publisher.publishing.redaction import redacted_patch, redacted_request

URL, REDACTED_URL = "postgres://app:hunter2@db/prod", "postgres://app:[redacted]@db/prod"
TOKEN = "ghp_" + "hunter2" * 6
NEEDS_APPROVAL = {"submit_review": "TOOL_RULE_REQUIRE_APPROVAL"}
TASK = Task(**{field.name: "" for field in fields(Task)})


def stored(platform, tenant):
    """Returns all the model text and diff excerpts that the publisher has stored for the tenant."""
    query = """
        SELECT arguments || excerpts FROM github_publisher.publications WHERE tenant_id = $1
        UNION ALL SELECT arguments FROM github_publisher.approvals WHERE tenant_id = $1
    """
    return b"".join(row[0] for row in sql(platform.status().postgres.url, query, tenant.name))


def code_blocks(**finding):
    """Returns the language and content of each code block in the inline comment rendered for the finding."""
    request = pb.SubmitReviewRequest(assessment={"findings": [{"key": "k", "body": "Wrong."} | finding]})
    redacted = redacted_request(request)
    assert redacted_request(redacted) == redacted
    comment = rendering.finding_comment(TASK, redacted.assessment.findings[0], rendering.Links())
    return [(block.info, block.content) for block in MarkdownIt().parse(comment) if block.type == "fence"]


def test_a_quoted_secret_is_neither_stored_nor_published(attach, tenant, repository, platform):
    repository.commit({"app.txt": LINES.replace("line 10\n", f"url = {URL}\n")})
    run = attach(tools=NEEDS_APPROVAL)
    run.tools.Comment(pb.CommentRequest(key="first", body=f"I see {URL}."))

    def submit():
        finding = {"key": TOKEN, "body": f"Do not commit {URL}.", "suggestion": f"url = '{URL}'"}
        coverage = {"reviewed_paths": ["app.txt"], "limitations": [URL]}
        return run.submit(finding, summary=URL, rationale=f"_{TOKEN}_", coverage=coverage)

    receipt = submit()
    assert submit().publication_id == receipt.publication_id
    decide(tenant, approvals(tenant)[0], "APPROVED")
    assert wait_until_ended(tenant, receipt).status == PUBLICATION_STATUS_PUBLISHED

    kept = tenant.member().publisher.GetPublication(pb.GetPublicationRequest(publication_id=receipt.publication_id))
    (excerpt,) = kept.excerpts.values()
    assert kept.assessment.summary == REDACTED_URL
    assert [line.text for line in excerpt.lines if line.head_line == 10] == [f"url = {REDACTED_URL}"]
    assert b"hunter2" not in stored(platform, tenant)
    assert "Do not commit postgres://app:[redacted]@" in repr(run.published())
    assert "hunter2" not in repr(run.published())


def test_what_an_earlier_release_stored_is_redacted_and_keeps_its_approval(attach, tenant, platform):
    run, url = attach(tools=NEEDS_APPROVAL), platform.status().postgres.url
    receipt = run.submit({})
    (asked,) = approvals(tenant)
    finding = Finding(key="k", path="app.txt", line=10, severity=2, category=1, body=URL)
    old = pb.SubmitReviewRequest(head_sha=run.pull.head_sha, assessment={"summary": URL, "findings": [finding]})
    old_approval = Approval.of(asked, Tool.SUBMIT_REVIEW, old, None)
    excerpt = DiffExcerpt(lines=[{"head_line": 10, "text": URL}]).SerializeToString()
    for statement, *values in [
        (
            "UPDATE github_publisher.publications SET arguments = $2, excerpts = $3"
            " WHERE tenant_id = $1 AND tool = 'submit_review'",
            old.SerializeToString(),
            bytes([len(excerpt)]) + excerpt,
        ),
        (
            "UPDATE github_publisher.approvals SET approval_id = $2, arguments = $3 WHERE tenant_id = $1",
            old_approval.approval_id,
            old_approval.arguments.encode(),
        ),
    ]:
        sql(url, statement, tenant.name, *values)
    assert stored(platform, tenant).count(b"hunter2") == 5

    schedule = "INSERT INTO github_publisher.work VALUES ($1, 'redaction', 'first:', now(), NULL, NULL, 0, '')"
    sql(url, schedule, tenant.name)

    eventually(lambda: b"hunter2" not in stored(platform, tenant))
    (moved,) = approvals(tenant)
    decide(tenant, moved, "APPROVED")
    assert wait_until_ended(tenant, receipt).status == PUBLICATION_STATUS_PUBLISHED
    assert "postgres://app:[redacted]@" in run.published().comments[0].body
    eventually(lambda: not sql(url, "SELECT FROM github_publisher.work WHERE kind = 'redaction'"))


@pytest.mark.parametrize(
    "code", ["github_pat_expiration_warning_days = 7\n", ".sk-toggleable__label-arrow {}\n", "\n", "a\n\n", "```\n", ""]
)
def test_a_suggestion_without_a_secret_is_committable_as_written(code):
    assert code_blocks(suggestion=code) == [("suggestion", code)]


@pytest.mark.parametrize(
    ("finding", "shown"),
    [
        ({"suggestion": URL}, REDACTED_URL),
        ({"suggestion": "a\0b"}, "a\ufffdb"),
        ({"suggestion": "a\rb"}, "a\ufffdb"),
        ({"body": f"Use:\n\n```suggestion\n{URL}\n```"}, REDACTED_URL),
        ({"body": "Use:\n\n~~~~ suggestion\na\0b\n~~~~"}, "a\ufffdb"),
    ],
)
def test_an_altered_suggestion_is_shown_as_plain_code(finding, shown):
    assert code_blocks(**finding) == [("", f"{shown}\n")]


def test_a_suggestion_that_is_cut_to_fit_is_plain_code():
    assert rendering.plain_comment(f"```suggestion\n{'😀' * 20_000}\n```").startswith("```\n😀")


def test_a_finding_that_is_not_inline_keeps_its_suggestion():
    placed = rendering.Placement(others=[Finding(path="a.py", body="Wrong.", suggestion="x = 1")])
    summary = rendering.summary(TASK, pb.SubmitReviewRequest().assessment, placed, rendering.Links())
    assert "Wrong.\n\nSuggested change:\n\n```\nx = 1\n```" in summary


def test_a_private_key_is_removed_from_a_patch_line_by_line():
    key = ["-----BEGIN PRIVATE KEY-----", "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2, "-----END PRIVATE KEY-----"]
    patch = "\n".join(["@@ -1 +1,4 @@", *(f"+{line}" for line in key), " kept"])
    assert redacted_patch(patch) == "@@ -1 +1,4 @@\n" + "+[redacted]\n" * 3 + " kept"


def test_a_token_is_redacted_inside_emphasis_and_with_an_escape():
    comment = pb.CommentRequest(body=f"_ghp_{'a' * 36}_ ghp\\_{'a' * 36}")
    assert "a" * 36 not in redacted_request(comment).body
