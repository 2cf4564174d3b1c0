import hashlib
import hmac
import json

from tests.sandbox.harness import RAW, repository_caller
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.client import Account


def test_opening_sends_a_signed_webhook(app, control, two_hunks, webhook_receiver):
    pull = control.open_pull_request(two_hunks, author=Account("visitor", 42), draft=True)

    headers, body = webhook_receiver[1][-1]
    signature = hmac.new(app.webhook_secret.encode(), body, hashlib.sha256).hexdigest()
    assert pull.delivery_status == 202
    assert headers["X-Hub-Signature-256"] == f"sha256={signature}"
    assert (headers["X-GitHub-Event"], headers["X-GitHub-Delivery"]) == ("pull_request", pull.delivery_id)
    assert headers["X-GitHub-Hook-Installation-Target-ID"] == str(app.app_id)
    payload = json.loads(body)
    assert (payload["action"], payload["number"], payload["sender"]["id"]) == ("opened", pull.number, 42)
    assert payload["installation"]["id"] == app.installation_id
    assert payload["repository"]["id"] == pull.repository_id
    assert payload["pull_request"]["draft"] is True
    with repository_caller(app, pull) as github:
        assert payload["pull_request"] == github.get(f"/pulls/{pull.number}").json()


def test_a_delivery_can_be_deferred_and_repeated(control, two_hunks, webhook_receiver):
    received = webhook_receiver[1]
    received.clear()
    pull = control.open_pull_request(two_hunks, deliver=False)
    assert (pull.delivery_status, received) == (0, [])

    assert control.redeliver(pull.delivery_id) == control.redeliver(pull.delivery_id) == 202
    assert [headers["X-GitHub-Delivery"] for headers, _ in received] == [pull.delivery_id] * 2
    assert received[0][1] == received[1][1]


def test_numbers_are_new_and_repositories_are_stable(control, two_hunks):
    first, second = (control.open_pull_request(two_hunks, deliver=False) for _ in range(2))
    elsewhere = control.open_pull_request(two_hunks, installation_id=control.install(), deliver=False)

    assert (second.repository_id, second.number) == (first.repository_id, first.number + 1)
    assert elsewhere.repository_id != first.repository_id
    assert elsewhere.repository != first.repository


def test_a_push_moves_the_head(app, control, repository, webhook_receiver):
    repository.commit()
    repository.branch("topic")
    repository.commit({"a.txt": "first\n"})
    with snapshot(repository.path) as change:
        before = control.open_pull_request(change)
    head = repository.commit({"a.txt": "second\n"})
    with snapshot(repository.path) as change:
        after = control.push(before, change)

    payload = json.loads(webhook_receiver[1][-1][1])
    assert (payload["action"], payload["before"], payload["after"]) == ("synchronize", before.head_sha, head)
    assert (after.number, after.head_sha) == (before.number, head)
    with repository_caller(app, after) as github:
        assert github.get(f"/pulls/{after.number}/files").json()[0]["patch"].endswith("+second")
        assert github.get("/contents/a.txt", params={"ref": before.head_sha}, headers=RAW).text == "first\n"
        comparison = github.get(f"/compare/{change.base_sha}...{head}").json()
        assert comparison["merge_base_commit"]["sha"] == change.base_sha
