import io
import tarfile

import httpx
import pytest

from tests.sandbox.harness import caller, repository_caller, request_token
from wakeline_sandbox.client import Account, Limits

pytestmark = pytest.mark.usefixtures("openapi_checked")


def test_an_installation_has_the_permissions_it_was_given(app, as_app, control, two_hunks):
    pull = control.open_pull_request(two_hunks, installation_id=control.install({"contents": "write"}), deliver=False)

    installation = as_app.get(f"/repos/{pull.repository}/installation").json()
    assert installation["id"] == pull.installation_id
    assert installation["permissions"] == {"contents": "write", "metadata": "read"}
    assert as_app.get(f"/app/installations/{pull.installation_id}").json() == installation
    assert request_token(app, pull.installation_id, permissions={"checks": "write"}).status_code == 422
    assert "issue_comment" in as_app.get("/app").json()["events"]


def test_a_token_lists_the_repositories_that_it_reaches(app, control, own_pull):
    other = control.create_repository("other", installation_id=own_pull.installation_id)

    def listed(**narrowing):
        with repository_caller(app, own_pull, **narrowing) as github:
            return [
                each["id"] for each in github.get(f"{app.api_url}/installation/repositories").json()["repositories"]
            ]

    assert listed() == [own_pull.repository_id, other]
    assert listed(repositories=["other"]) == [other]


def test_accounts_and_their_permissions(app, control, own_pull, two_hunks):
    control.open_pull_request(two_hunks, author=Account("Guest", 77), deliver=False)
    with repository_caller(app, own_pull) as github:

        def permission(login):
            answer = github.get(f"/collaborators/{login}/permission").json()
            return answer.get("permission"), answer.get("role_name")

        assert github.get(f"{app.api_url}/users/guest").json()["id"] == 77
        assert github.get(f"{app.api_url}/user/77").json()["login"] == "Guest"
        assert github.get(f"{app.api_url}/users/nobody").status_code == 404
        assert github.get("/collaborators/nobody/permission").status_code == 404
        assert (permission("developer"), permission("guest")) == (("write", "write"), ("read", "read"))
        control.set_permission(own_pull.installation_id, "guest", "maintain")
        control.set_permission(own_pull.installation_id, "developer", "none")
        assert (permission("developer"), permission("guest")) == (("none", ""), ("write", "maintain"))


def test_suspension_stops_tokens_until_it_is_lifted(app, control, own_pull, last_webhook):
    with repository_caller(app, own_pull) as github:
        control.suspend(own_pull.installation_id)
        event, payload = last_webhook()
        assert (event, payload["installation"]["id"]) == ("installation.suspend", own_pull.installation_id)
        assert (github.get("/pulls/1").status_code, request_token(app, own_pull.installation_id).status_code) == (
            403,
            403,
        )

        control.unsuspend(own_pull.installation_id)
        assert (last_webhook()[0], github.get("/pulls/1").status_code) == ("installation.unsuspend", 200)

        control.uninstall(own_pull.installation_id)
        assert last_webhook()[0] == "installation.deleted"
        assert (github.get("/pulls/1").status_code, request_token(app, own_pull.installation_id).status_code) == (
            401,
            404,
        )


def test_a_removed_repository_is_out_of_reach(app, as_app, control, own_pull, last_webhook):
    with repository_caller(app, own_pull) as github:
        control.remove_repository(own_pull.repository_id)
        event, payload = last_webhook()
        assert event == "installation_repositories.removed"
        assert [each["id"] for each in payload["repositories_removed"]] == [own_pull.repository_id]
        assert github.get("/pulls/1").status_code == 404
        assert as_app.get(f"/repos/{own_pull.repository}/installation").status_code == 404
        assert request_token(app, own_pull.installation_id, repository_ids=[own_pull.repository_id]).status_code == 422

        control.restore_repository(own_pull.repository_id)
        assert github.get("/pulls/1").status_code == 200


def test_a_renamed_repository_redirects_to_its_id(app, control, own_pull, last_webhook):
    with repository_caller(app, own_pull) as github:
        renamed = control.rename_repository(own_pull, "new-name")
        event, payload = last_webhook()
        assert event == "repository.renamed"
        assert own_pull.repository.endswith(payload["changes"]["repository"]["name"]["from"])

        read = github.get("/pulls/1/files", params={"per_page": 1})
        location = f"{app.api_url}/repositories/{own_pull.repository_id}/pulls/1/files?per_page=1"
        assert (read.status_code, read.headers["Location"]) == (301, location)
        write = github.post("/issues/1/comments", json={"body": "Hello"}, follow_redirects=True)
        assert (write.history[0].status_code, write.status_code) == (307, 201)
        assert write.json()["html_url"].startswith(renamed.html_url)
        repository = github.get(f"{app.api_url}/repos/{own_pull.repository}", follow_redirects=True).json()
        assert repository["full_name"] == renamed.repository
    assert len(control.published(renamed).comments) == 1
    assert [row.status for row in control.requests(pull=renamed)] == [201, 301, 307, 201, 301, 200]


def test_a_personal_token_only_reads(app, control, own_pull, two_hunks):
    with caller(f"{app.api_url}/repos", control.personal_token()) as github:
        home = f"/{own_pull.repository}"
        for path in ("", "/pulls/1", f"/compare/{two_hunks.base_sha}...{own_pull.head_sha}"):
            assert github.get(home + path).status_code == 200
        assert github.get(f"{home}/tarball/{own_pull.head_sha}").status_code == 302
        assert github.post(f"{home}/issues/1/comments", json={"body": "Hello"}).status_code == 403
        control.set_permission(own_pull.installation_id, "developer", "none")
        assert github.get(home).status_code == 404


def test_an_archive_is_downloaded_without_a_token(github, pull):
    location = github.get(f"/tarball/{pull.head_sha}").headers["Location"]

    with tarfile.open(fileobj=io.BytesIO(httpx.get(location, trust_env=False).content), mode="r:gz") as archive:
        top, *inside = archive.getnames()
        assert inside == [f"{top}/{name}" for name in ("logo.png", "notes.txt", "untouched.txt")]
        assert archive.extractfile(f"{top}/untouched.txt").read() == b"same\n"
    assert httpx.get(location.partition("?")[0], trust_env=False).status_code == 404


def test_a_fresh_token_is_refused_at_first(app, control, own_pull):
    control.refuse_fresh_token(own_pull.installation_id, times=2)

    for expected in ([401, 401, 200], [200]):
        with repository_caller(app, own_pull) as github:
            assert [github.get("/pulls/1").status_code for _ in expected] == expected


@pytest.mark.parametrize(
    ("limits", "status", "longest_wait"),
    [
        (Limits(writes_per_minute=2), 403, 60),
        (Limits(writes_per_hour=2, status=429), 429, 3600),
        (Limits(points_per_minute=14, retry_after=False), 403, None),
        (Limits(writes_per_minute=2, status=422), 422, 60),
    ],
)
def test_secondary_rate_limits_are_enforced(app, control, own_pull, limits, status, longest_wait):
    control.limit(own_pull.installation_id, limits)
    with repository_caller(app, own_pull) as github:
        *admitted, refused = (github.post("/issues/1/comments", json={"body": "Hello"}) for _ in range(3))

        assert [answer.status_code for answer in (*admitted, refused)] == [201, 201, status]
        assert ('"abuse"' if status == 422 else "secondary rate limit") in refused.text
        wait = refused.headers.get("Retry-After")
        assert 0 < int(wait) <= longest_wait if longest_wait else wait is None
        assert github.get("/pulls/1").status_code == 200
        control.limit(own_pull.installation_id, None)
        assert github.post("/issues/1/comments", json={"body": "Hello"}).status_code == 201


def test_the_primary_rate_limit_and_review_size_limit_are_enforced(app, control, own_pull):
    control.limit(own_pull.installation_id, Limits(requests_per_hour=1, comments_per_review=1))
    inline = [{"path": "notes.txt", "line": 5, "body": "Here"}] * 2
    with repository_caller(app, own_pull) as github:
        assert github.post("/pulls/1/reviews", json={"event": "COMMENT", "comments": inline}).status_code == 502
        refused = github.get("/pulls/1")

    assert (refused.status_code, refused.headers["x-ratelimit-remaining"]) == (403, "0")
    assert int(refused.headers["x-ratelimit-reset"]) > control.requests(pull=own_pull)[-1].time
