from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import pytest

from tests.sandbox.harness import repository_caller
from tests.support.waiting import eventually
from wakeline_sandbox.client import Effect, Fault, SandboxError


def comment(github):
    return github.post("/issues/1/comments", json={"body": "Hello"})


@pytest.mark.parametrize(("effect", "stored"), [(Effect.REFUSE, 0), (Effect.STORE_THEN_FAIL, 1)])
def test_a_fault_returns_its_error_status(control, github, pull, effect, stored):
    control.inject(Fault("POST", "/comments$", effect, status=403, headers={"Retry-After": "7"}, message="Slow"))

    answer = comment(github)

    assert (answer.status_code, answer.headers["Retry-After"], answer.json()["message"]) == (403, "7", "Slow")
    assert len(control.published(pull).comments) == stored
    assert [(row.status, row.fault) for row in control.requests(pull=pull)][-1] == (403, effect)


@pytest.mark.parametrize(("effect", "logged"), [(Effect.STORE_THEN_DROP, 0), (Effect.BREAK_STREAM, 201)])
def test_a_fault_drops_the_response_after_storing_the_write(control, github, pull, effect, logged):
    control.inject(Fault("POST", "/comments$", effect))

    with pytest.raises(httpx.RemoteProtocolError):
        comment(github)

    assert len(control.published(pull).comments) == 1
    assert control.requests(pull=pull)[-1].status == logged


@pytest.mark.parametrize(("effect", "stored_while_held"), [(Effect.HOLD, 0), (Effect.STORE_THEN_HOLD, 1)])
def test_a_held_request_waits_until_released(control, github, pull, effect, stored_while_held):
    control.inject(Fault("POST", "/comments$", effect))

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(comment, github)
        control.wait_until_held()
        observed = len(control.published(pull).comments), answer.done()
        control.release()

    assert observed == (stored_while_held, False)
    assert answer.result().status_code == 201
    assert len(control.published(pull).comments) == 1


def test_a_held_write_lands_after_its_caller_has_gone(control, github, pull):
    control.inject(Fault("POST", "/comments$", Effect.HOLD))
    with pytest.raises(httpx.ReadTimeout):
        github.post("/issues/1/comments", json={"body": "Late"}, timeout=httpx.Timeout(60, read=0.01))

    control.wait_until_held()
    control.release()

    assert eventually(lambda: control.published(pull).comments)[0].body == "Late"


def test_a_fault_skips_then_applies_then_expires(control, github):
    control.inject(Fault("POST", "/comments$", Effect.REFUSE, skip=1, times=2))

    assert github.get("/issues/1/comments").status_code == 200
    assert [comment(github).status_code for _ in range(4)] == [201, 502, 502, 201]


def test_an_outage_lasts_until_it_is_cleared(control, github):
    control.inject(Fault("*", "^/repos/", Effect.REFUSE, times=None, status=503))

    assert [comment(github).status_code, github.get("/pulls/1").status_code] == [503, 503]
    control.clear_faults()
    assert comment(github).status_code == 201


def test_lists_lag_behind_writes(control, github, pull):
    control.inject(Fault("POST", "^/repos/", Effect.STORE_THEN_FAIL, times=3, hide_for=3600))
    comment(github)
    inline = {"path": "notes.txt", "line": 5, "body": "Here"}
    github.post("/pulls/1/reviews", json={"event": "COMMENT", "comments": [inline]})
    github.post("/check-runs", json={"name": "review", "head_sha": pull.head_sha})

    for path in ("/issues/1/comments", "/pulls/1/reviews", "/pulls/1/comments"):
        assert github.get(path).json() == []
    assert github.get(f"/commits/{pull.head_sha}/check-runs").json()["total_count"] == 0
    published = control.published(pull)
    assert (len(published.comments), len(published.reviews), len(published.checks)) == (1, 1, 1)


def test_list_lag_expires(control, github):
    control.inject(Fault("POST", "/comments$", Effect.LAG, hide_for=0.05))

    created = comment(github).json()

    assert eventually(lambda: github.get("/issues/1/comments").json()) == [created]


def test_invalid_fault_requests_get_clear_errors(control):
    with pytest.raises(SandboxError, match="not a regular expression"):
        control.inject(Fault("POST", "(", Effect.REFUSE))
    with pytest.raises(SandboxError, match="Fewer than 1 requests"):
        control.wait_until_held(timeout=0)


def test_the_log_is_filtered_and_holds_no_credentials(control, github, pull, two_hunks):
    control.open_pull_request(replace(two_hunks, repository=pull.repository.split("/")[1]), deliver=False)
    github.get("/pulls/2")
    github.get("/pulls/1/files", params={"per_page": 5})

    token, files = control.requests(pull=pull)

    assert token.path.endswith("/access_tokens")
    assert (files.method, files.path, files.status) == ("GET", f"/repos/{pull.repository}/pulls/1/files", 200)
    assert files.query == {"per_page": "5"}
    assert "ghs_" not in repr([token, files])
    assert "authorization" not in token.request_headers
    assert len(control.requests(token.sequence, installation_id=pull.installation_id)) == 2
    assert control.requests(installation_id=control.install()) == []


def test_a_fault_can_target_one_installation(app, control, github, own_pull):
    control.inject(Fault("GET", "^/users/", Effect.REFUSE, times=None, installation_id=own_pull.installation_id))
    account = f"{app.api_url}/users/developer"

    with repository_caller(app, own_pull) as struck:
        assert (github.get(account).status_code, struck.get(account).status_code) == (200, 502)
        control.clear_faults(installation_id=own_pull.installation_id)
        assert struck.get(account).status_code == 200
    assert [row.status for row in control.requests(installation_id=own_pull.installation_id)] == [201, 502, 200]


def test_a_lag_can_be_ended(control, github, pull):
    control.inject(Fault("POST", "/(comments|reviews)$", Effect.LAG, times=2, hide_for=3600))
    github.post("/issues/1/comments", json={"body": "Hello"})
    github.post("/pulls/1/reviews", json={"event": "COMMENT", "body": "Hello"})

    def listed():
        return [len(github.get(path).json()) for path in ("/issues/1/comments", "/pulls/1/reviews")]

    assert listed() == [0, 0]
    control.end_lag(pull)
    assert listed() == [1, 1]
