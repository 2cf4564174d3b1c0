"""`wakeline erase` removes the copies of source code that local reviews left in the sandbox."""

import uuid
from contextlib import closing

import httpx
import pytest

from tests.sandbox.harness import running_sandbox
from tests.support.cli_runner import Shell
from tests.support.git_repositories import two_changed_lines
from tests.support.tenant import Tenant
from wakeline_cli.local.home import Home
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.github.erasure import erase
from wakeline_sandbox.github.store import Store


def review(tenant, folder):
    """Returns the review, and a name that only its source code has."""
    name, repository = f"private_{uuid.uuid4().hex}", two_changed_lines(folder)
    repository.commit({"app.py": f"print({name})\n"}, f"Use {name}")
    return Shell.of(tenant).json("review", repository.path), name


def traces(folder, name):
    """Returns how many repositories the sandbox has, and whether the name is in any of its files."""
    files = (path for path in folder.iterdir() if path.is_file())
    return len(list(folder.glob("repositories/*"))), any(name.encode() in path.read_bytes() for path in files)


def opens(review):
    return httpx.get(review["pull_request_url"], trust_env=False).is_success


@pytest.mark.parametrize("subject", ["user", "tenant"])
def test_an_erasure_removes_its_subjects_source_code_and_no_other(tenant, platform, tmp_path, subject):
    neighbour, folder = tenant.enter_context(Tenant(platform, tenant.sandbox)), Home(platform.home).sandbox
    (theirs, _), (ours, name) = review(neighbour, tmp_path / "theirs"), review(tenant, tmp_path / "ours")
    shell, options = Shell.of(tenant), ("--yes", "--record", tmp_path / "record")
    assert shell.json("erase user colleague", *options)["sandbox_repositories"] == 0
    repositories, is_there = traces(folder, name)
    assert (is_there, opens(ours)) == (True, True)

    erased = shell.json("erase", subject, "admin" if subject == "user" else tenant.name, *options)

    assert erased["sandbox_repositories"] == 1
    assert traces(folder, name) == (repositories - 1, False)
    assert (opens(ours), opens(theirs)) == (False, True)
    assert name not in repr([tenant.sandbox.requests(), tenant.sandbox.model_requests()])
    again, _ = review(tenant, tmp_path / "again")
    assert shell.json("runs show", again["run_id"])["owner"] == "admin"


def test_a_sandbox_that_is_not_running_can_be_erased(tmp_path):
    repository, folder = two_changed_lines(tmp_path), tmp_path / "sandbox"
    with running_sandbox(folder) as sandbox, snapshot(repository.path) as change:
        pull = sandbox.control.open_pull_request(change, body="private words")
    assert traces(folder, "private words") == (1, True)

    with closing(Store(folder)) as store:
        assert erase(store, [], [pull.repository_id]) == 1

    assert traces(folder, "private words") == (0, False)
