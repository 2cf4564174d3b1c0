"""Connections that use a CI job's token. `tests/cli/test_ci_review.py` has whole jobs."""

import random
import string

import httpx
import pytest

import wakeline
from wakeline.publisher.v1 import admin_pb2
from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.publisher.v1.service_pb2 import RequestReviewRequest
from wakeline_wording.stored_review import StoredReview, stored_reviews


@pytest.fixture
def pull(tenant):
    tenant.installation_id = tenant.sandbox.install()
    return tenant.open(deliver=False)


@pytest.fixture
def creation(tenant, pull):
    job = {"repository": pull.repository, "number": pull.number, "head_sha": pull.head_sha, "base_ref": "main"}
    token = tenant.sandbox.job_token(pull.repository_id, contents="read", pull_requests="write", checks="write")
    return admin_pb2.CreateConnectionRequest(
        connection_id="job",
        settings={
            "api_url": tenant.sandbox.app().api_url,
            "job": job | {"url": "https://github.example/acme/app/actions/runs/1"},
            "reviewers": [{"name": "review", "agent_profile": "reviewer"}],
        },
        credentials={"job_token": token},
    )


def request(tenant, pull):
    asked = RequestReviewRequest(request_id=pull.head_sha, repository=pull.repository, number=pull.number)
    return tenant.operator.publisher.RequestReview(asked)


def test_a_job_publishes_as_github_actions_and_stores_its_review_before_it_comments(tenant, pull, creation):
    tenant.operator.github_admin.CreateConnection(creation)
    request(tenant, pull)
    tenant.completed(pull)

    published = tenant.sandbox.published(pull)
    assert [each.author for each in (*published.comments, *published.reviews)] == ["github-actions[bot]"] * 2
    assert [check.conclusion for check in published.checks] == ["failure"]
    writes = [(row.method, row.path) for row in tenant.sandbox.requests(pull=pull) if row.method != "GET"]
    assert [(method, path.rpartition("/")[2]) for method, path in writes] == [
        ("POST", "check-runs"),
        ("POST", "reviews"),
        ("POST", "comments"),
        ("PATCH", str(published.checks[0].id)),
    ]


def test_a_job_reviews_only_its_own_commit(tenant, pull, creation):
    creation.settings.job.head_sha = "0" * 40
    tenant.operator.github_admin.CreateConnection(creation)
    with pytest.raises(wakeline.FailedPrecondition, match="newer head"):
        request(tenant, pull)


def test_a_job_proves_nothing_about_an_installation_and_cannot_claim_one(tenant, pull, creation):
    creation.settings.installation_id = pull.installation_id
    with pytest.raises(wakeline.InvalidArgument, match="installation_id must be left out"):
        tenant.operator.github_admin.CreateConnection(creation)

    creation.settings.installation_id = 0
    made = tenant.operator.github_admin.CreateConnection(creation).connection
    app = tenant.connection_request()
    update = admin_pb2.UpdateConnectionRequest(connection_id="job", etag=made.etag, settings=app.settings)
    with pytest.raises(wakeline.InvalidArgument, match="never changed"):
        tenant.operator.github_admin.UpdateConnection(update)


@pytest.mark.parametrize("field", ["private_key", "webhook_secret"])
def test_an_app_needs_both_its_secrets(tenant, field):
    asked = tenant.connection_request()
    asked.credentials.ClearField(field)
    with pytest.raises(wakeline.InvalidArgument, match=f"{field} is required"):
        tenant.operator.github_admin.CreateConnection(asked)


def test_a_token_that_github_refuses_makes_no_connection(tenant, creation):
    other = tenant.sandbox.create_repository("other", installation_id=tenant.installation_id)
    for token, error in (
        ("expired", wakeline.FailedPrecondition),
        (tenant.sandbox.job_token(other), wakeline.NotFound),
    ):
        creation.credentials.job_token = token
        with pytest.raises(error):
            tenant.operator.github_admin.CreateConnection(creation)


def test_the_sandbox_keeps_a_jobs_token_from_what_only_an_app_may_do(tenant, pull):
    token = tenant.sandbox.job_token(pull.repository_id, checks="read")
    headers = {"authorization": f"Bearer {token}", "x-github-api-version": "2022-11-28"}
    with httpx.Client(base_url=tenant.sandbox.app().api_url, headers=headers, trust_env=False) as github:
        assert github.get("/app").status_code == 401
        assert github.get(f"/repos/{pull.repository}/installation").status_code == 401
        assert github.post(f"/repos/{pull.repository}/check-runs", json={}).status_code == 403


def check(text, slug="github-actions", check_id=1):
    return {"id": check_id, "app": {"slug": slug}, "output": {"text": text}}


def test_only_a_jobs_check_on_the_same_pull_request_counts_as_a_stored_review():
    review = StoredReview(
        7, "main", Assessment(score=3, complete=True, summary="Fine --> <b>", coverage={"limitations": ["x"]})
    )
    text = review.check_text()
    others = [check(text, "other-app"), check(None), check(text[:-20] + "AAAA -->"), check(text) | {"app": None}]
    assert [found for _, found in stored_reviews([*others, check(text)], 7)] == [review]
    assert stored_reviews([check(text)], 8) == []


@pytest.mark.parametrize(("path_length", "kept"), [(40, 300), (1024, 30)])
def test_the_largest_review_fits_in_a_check_and_keeps_its_most_severe_findings(path_length, kept):
    generator = random.Random(1)

    def noise(length):
        return "".join(generator.choices(string.ascii_letters, k=length))

    findings = [
        {"key": noise(30), "path": noise(path_length), "body": noise(2000), "severity": 1 if number else 3}
        for number in range(300)
    ]
    text = StoredReview(7, "main", Assessment(score=1, summary=noise(24_000), findings=findings)).check_text()
    ((_, stored),) = stored_reviews([check(text)], 7)
    assert len(text.encode()) <= 65_535
    assert [each.key for each in stored.assessment.findings] == [each["key"] for each in findings[:kept]]
    assert StoredReview(7, "main", Assessment(findings=findings), is_posted=False).check_text() == ""
