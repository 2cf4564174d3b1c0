import json
from dataclasses import replace

import pytest

from tests.sandbox.harness import app_jwt, caller, request_token
from tests.support.check_github_openapi import check_exchange


def test_every_route_answers_as_github_describes(app, control, github, pull, two_hunks):
    since = control.requests(pull=pull)[-1].sequence
    with caller(app.api_url, app_jwt(app)) as as_app:
        as_app.get("/app")
    request_token(app, repository_ids=[pull.repository_id], permissions={"checks": "write"})
    control.comment(pull, "From a person")
    github.post("/issues/1/comments", json={"body": "From the App"})
    inline = [{"path": "notes.txt", "body": "Here", **at} for at in ({"line": 5}, {"start_line": 4, "line": 5})]
    review = github.post("/pulls/1/reviews", json={"event": "COMMENT", "comments": inline}).json()
    check = github.post("/check-runs", json={"name": "review", "head_sha": pull.head_sha}).json()
    github.patch(check["url"], json={"conclusion": "success", "output": {"title": "5/5", "summary": "Fine"}})
    for path in (
        *("/pulls/1", "/pulls/1/files", "/pulls/1/reviews", "/pulls/1/comments", "/issues/1/comments"),
        f"/pulls/1/reviews/{review['id']}/comments",
        f"/check-runs/{check['id']}",
        f"/commits/{pull.head_sha}/check-runs?filter=all&app_id={app.app_id}",
        f"/compare/{two_hunks.base_sha}...{pull.head_sha}",
        "/contents/notes.txt",
    ):
        github.get(path)
    github.get("/pulls/2")
    github.post("/issues/1/comments", json={"body": ""})
    github.post("/pulls/1/reviews", json={"comments": [{"path": "absent", "line": 1, "body": "Here"}]})

    rows = control.requests(since)
    assert [row.status for row in rows if row.status >= 300] == [404, 422, 422]
    assert all(row.response_body for row in rows)
    for row in rows:
        check_exchange(row)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ({"method": "PUT"}, "describes no PUT"),
        ({"query": {"perpage": "5"}}, "no parameter 'perpage'"),
        ({"request_body": ""}, "needs a body"),
        ({"request_body": json.dumps({"body": 7})}, r"request at \$.body"),
        ({"request_body": json.dumps({"body": "Hello", "title": "Hi"})}, "no field"),
        ({"status": 200}, "no status 200"),
        ({"response_body": json.dumps({"id": 1})}, "answer .* is a required property"),
    ],
)
def test_the_openapi_check_detects_a_mismatch(control, github, pull, damage, complaint):
    github.post("/issues/1/comments", json={"body": "Hello"})
    row = control.requests(pull=pull)[-1]
    check_exchange(row)

    with pytest.raises(AssertionError, match=complaint):
        check_exchange(replace(row, **damage))
