import json
import uuid
from dataclasses import replace

import openai
import pytest

from tests.sandbox.harness import app_jwt, caller, receiving_webhooks, repository_caller, running_sandbox
from tests.support.check_github_openapi import check_exchange
from tests.support.git_repositories import Repository
from wakeline_sandbox.changes import snapshot


@pytest.fixture(scope="session")
def webhook_receiver():
    with receiving_webhooks() as receiver:
        yield receiver


@pytest.fixture(scope="session")
def standalone_sandbox(tmp_path_factory, webhook_receiver):
    with running_sandbox(tmp_path_factory.mktemp("sandbox"), webhook_url=webhook_receiver[0]) as running:
        yield running


@pytest.fixture
def control(standalone_sandbox):
    yield standalone_sandbox.control
    standalone_sandbox.control.clear_faults()


@pytest.fixture(scope="session")
def app(standalone_sandbox):
    return standalone_sandbox.control.app()


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "project")


@pytest.fixture(scope="session")
def two_hunks(tmp_path_factory):
    """A change with two hunks in `notes.txt`: lines 2-8 (line 5 replaced) and lines 28-34 (line 31 added)."""
    repository = Repository(tmp_path_factory.mktemp("two-hunks"))
    lines = [f"line {number}\n" for number in range(1, 41)]
    repository.commit({"notes.txt": "".join(lines), "untouched.txt": "same\n"})
    lines[4:5] = ["five\n"]
    lines.insert(30, "inserted\n")
    repository.branch("topic")
    repository.commit({"notes.txt": "".join(lines), "logo.png": b"\x89PNG\0"}, "Edit <b>the</b> notes")
    with snapshot(repository.path) as change:
        yield change


@pytest.fixture
def pull(control, two_hunks):
    """A pull request in a new repository, because pull requests with the same head commit share check runs."""
    return control.open_pull_request(replace(two_hunks, repository=uuid.uuid4().hex), deliver=False)


@pytest.fixture
def own_pull(control, two_hunks):
    """A pull request in a new installation, which the test may suspend or rate-limit."""
    return control.open_pull_request(two_hunks, installation_id=control.install(), deliver=False)


@pytest.fixture
def as_app(app):
    with caller(app.api_url, app_jwt(app)) as client:
        yield client


@pytest.fixture
def openapi_checked(control):
    """Validates every request and response of the test against GitHub's OpenAPI description."""
    earlier = control.requests()
    yield
    rows = control.requests(earlier[-1].sequence if earlier else 0)
    assert rows
    for row in rows:
        check_exchange(row)


@pytest.fixture
def last_webhook(webhook_receiver):
    def last():
        headers, body = webhook_receiver[1][-1]
        payload = json.loads(body)
        return f"{headers['X-GitHub-Event']}.{payload['action']}", payload

    return last


@pytest.fixture
def github(app, pull):
    with repository_caller(app, pull) as client:
        yield client


@pytest.fixture(scope="session")
def model(standalone_sandbox):
    http = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(
        base_url=f"{standalone_sandbox.url}/v1", api_key="made-up", max_retries=0, http_client=http
    ) as sdk:
        yield sdk
