import time
from dataclasses import replace

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.sandbox.harness import app_jwt, caller, repository_caller, request_token
from wakeline_sandbox.client import SandboxClient, SandboxError
from wakeline_sandbox.github import auth, records
from wakeline_sandbox.github.errors import HttpError


def status_of_app(app, token):
    with caller(app.api_url, token) as github:
        return github.get("/app").status_code


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        ({}, 200),
        ({"expires": 600}, 200),
        ({"expires": 900}, 401),
        ({"expires": -1}, 401),
        ({"issued": 300}, 401),
        ({"issuer": "1"}, 401),
    ],
)
def test_app_jwt_claims_are_validated(app, claims, status):
    assert status_of_app(app, app_jwt(app, **claims)) == status


def test_only_the_apps_key_signs_for_it(app):
    claims = jwt.decode(app_jwt(app), options={"verify_signature": False})

    assert status_of_app(app, app_jwt(app, key=rsa.generate_private_key(65537, 2048))) == 401
    assert status_of_app(app, jwt.encode(claims, None, algorithm="none")) == 401
    assert status_of_app(app, request_token(app).json()["token"]) == 401


def test_a_repository_takes_only_an_installation_token(app, github):
    assert github.get("/pulls/1").status_code == 200
    for authorization in ("", f"Bearer {app_jwt(app)}", github.headers["Authorization"][:-8]):
        assert github.get("/pulls/1", headers={"Authorization": authorization}).status_code == 401


def test_the_api_version_is_required(github):
    assert github.get("/pulls/1", headers={"X-GitHub-Api-Version": "2020-01-01"}).status_code == 400
    del github.headers["X-GitHub-Api-Version"]
    assert github.get("/pulls/1").status_code == 400


def test_a_token_is_long_and_states_its_permissions(app):
    answer = request_token(app).json()

    assert len(answer["token"]) > 500
    assert answer["permissions"] == {
        **dict.fromkeys(("contents", "merge_queues", "metadata"), "read"),
        **dict.fromkeys(("checks", "issues", "pull_requests"), "write"),
    }


def test_a_token_expires():
    app = records.App(1, "app", records.User(2, "app[bot]"), "", "", "s" * 64, time.time())
    grant = auth.Grant(3, {}, None, expires_at=1000)
    authorization = f"token {auth.issue_token(app, grant)}"

    assert auth.verify_token(app, authorization, now=999) == grant
    with pytest.raises(HttpError, match="Bad credentials"):
        auth.verify_token(app, authorization, now=1000)


def test_narrowed_permissions_are_enforced(app, pull):
    with repository_caller(app, pull, permissions={"pull_requests": "read"}) as github:
        assert github.get("/pulls/1/files").status_code == 200
        assert github.post("/issues/1/comments", json={"body": "Hello"}).status_code == 403
        assert github.get("/contents/notes.txt").status_code == 403
    assert request_token(app, permissions={"contents": "write"}).status_code == 422


def test_a_token_can_access_only_its_own_repositories(app, control, pull, two_hunks):
    sibling = control.open_pull_request(replace(two_hunks, repository="sibling"), deliver=False)
    foreign = control.open_pull_request(two_hunks, installation_id=control.install(), deliver=False)

    def status(target, **narrowing):
        with repository_caller(app, pull, **narrowing) as github:
            return github.get(f"{app.api_url}/repos/{target.repository}/pulls/1").status_code

    assert (status(sibling), status(foreign)) == (200, 404)
    assert status(pull, repository_ids=[pull.repository_id]) == 200
    assert status(sibling, repository_ids=[pull.repository_id]) == 404
    assert request_token(app, repository_ids=[foreign.repository_id]).status_code == 422
    assert request_token(app, installation_id=10**30).status_code == 404


def test_control_needs_the_token(standalone_sandbox):
    assert httpx.get(f"{standalone_sandbox.url}/_sandbox/app", trust_env=False).status_code == 401
    wrong = SandboxClient(standalone_sandbox.url.replace("//", "//admin:wrong@"))
    with wrong, pytest.raises(SandboxError, match="401"):
        wrong.app()
