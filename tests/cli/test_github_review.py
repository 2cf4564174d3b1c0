"""`wakeline review URL`, on a connected GitHub and as a dry run."""

import io
import json
import tarfile
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from tests.support.cli_runner import Shell
from tests.support.git_repositories import Repository
from tests.support.tenant import AUTHOR
from wakeline_cli.errors import CliError
from wakeline_cli.github.pull_request_address import PullAddress
from wakeline_cli.review.pull_request_download import downloaded
from wakeline_sandbox.changes import snapshot

BASE, HEAD = "a" * 40, "b" * 40


def test_a_pull_request_is_reviewed_with_no_webhook(tenant):
    pull, shell = tenant.connect().open(deliver=False), Shell.of(tenant)
    shell("github reviewers add own --outside-agent")
    review = shell.json("review", pull.html_url.replace("?", "/files?"))

    published = tenant.sandbox.published(pull)
    assert [check.conclusion for check in published.checks] == [review["conclusion"]] == ["failure"]
    inline = {(each.path, each.line, each.html_url) for each in published.reviews[0].comments}
    assert {(each["path"], each["line"], each["url"]) for each in review["findings"]} == inline
    assert [task["reviewer"] for task in review["open_tasks"]] == ["own"]
    assert shell.json("github deliveries list")["deliveries"] == []

    printed = Shell.of(tenant, AUTHOR, "member")("review --reviewer review", pull.html_url)
    assert "Score 2/5" in printed
    assert "No connection serves" in shell.fails(3, "review", pull.html_url.replace("127.0.0.1", "localhost"))
    shell("github reviewers assign own --profile missing")
    assert "no agent profile named missing" in shell.fails(1, "review", pull.html_url)


def test_a_review_that_needs_approval_says_so_instead_of_waiting(tenant):
    pull = tenant.connect(tools={"submit_review": "TOOL_RULE_REQUIRE_APPROVAL"}).open(deliver=False)
    assert "waits for an operator's approval" in Shell.of(tenant).fails(1, "review", pull.html_url)
    assert tenant.sandbox.published(pull).reviews == []


def test_a_dry_run_reviews_the_changed_files_that_an_archive_lacks(tenant, tmp_path):
    repository = Repository(tmp_path / "project")
    repository.commit({".gitattributes": "hidden/** export-ignore\n", "hidden/old.py": "print(already_wrong)\n"})
    repository.branch("change")
    repository.commit({"hidden/old.py": "print(already_wrong)\nprint(wrong)\n", "hidden/é #1.py": "print(new)\n"})
    pull, api_url = tenant.open(snapshot(repository.path), deliver=False), tenant.sandbox.app().api_url

    review = Shell.of(tenant).json(
        "review --dry-run", pull.html_url, GITHUB_API_URL=api_url, GITHUB_TOKEN=tenant.sandbox.personal_token()
    )

    found = {(each["path"], each["line"]) for each in review["findings"]}
    assert found == {("hidden/old.py", 2), ("hidden/é #1.py", 1)}
    assert sum("/contents/" in request.path for request in tenant.sandbox.requests(pull=pull)) == 3


def test_a_dry_run_reviews_from_the_merge_base_and_writes_nothing_to_the_source(tenant, tmp_path):
    repository = Repository(tmp_path / "project")
    start = repository.commit({"old.py": "print(already_wrong)\n", "gone.py": "x = 1\n"})
    repository.commit({"old.py": "fixed_on_main = 1\n"})
    repository.git("switch", "--create", "change", start)
    repository.commit({'données/"new".py': "a = 1\nprint(wrong)\n", "gone.py": None, "link": Path("../outside")})
    tenant.installation_id = tenant.sandbox.install()
    pull = tenant.open(snapshot(repository.path), deliver=False)
    with snapshot(repository.path, base=start, head="main") as later:
        tenant.sandbox.move_base(pull, later)

    shell, api_url = Shell.of(tenant), tenant.sandbox.app().api_url
    shell.env["GITHUB_TOKEN"] = tenant.sandbox.personal_token()
    assert f"not sent. If you trust that host with it, add: --api-url {api_url}" in shell.fails(
        5, "review --dry-run", pull.html_url
    )
    review = shell.json("review --dry-run", pull.html_url, GITHUB_API_URL=api_url)

    assert [(each["path"], each["line"]) for each in review["findings"]] == [('données/"new".py', 2)]
    assert set(review["assessment"]["coverage"]["reviewed_paths"]) == {'données/"new".py', "gone.py", "link"}
    assert review["pull_request_url"] != pull.html_url
    assert {request.method for request in tenant.sandbox.requests(pull=pull)} == {"GET"}
    assert "no pull request" in shell.fails(
        3, "review --dry-run", pull.html_url.replace("?", "00?"), "--api-url", api_url
    )


def test_a_dry_run_reads_the_description_and_comments(tenant):
    sandbox, shell = tenant.sandbox, Shell.of(tenant)
    source = tenant.connect().open(body="Refunds are in cents.")
    tenant.completed(source)
    thread = sandbox.published(source).reviews[0].comments[0]
    sandbox.comment(source, "Do not round.", "octocat")
    sandbox.reply(source, thread.id, "That is on purpose.", "hubot")

    variables = {"GITHUB_API_URL": sandbox.app().api_url, "GITHUB_TOKEN": sandbox.personal_token()}
    copy = PullAddress.parse(shell.json("review --dry-run", source.html_url, **variables)["pull_request_url"])

    headers = {"authorization": f"Bearer {variables['GITHUB_TOKEN']}", "x-github-api-version": "2022-11-28"}
    with httpx.Client(base_url=f"{copy.api_url}/repos/{copy.repository}", headers=headers, trust_env=False) as api:
        assert api.get(f"/pulls/{copy.number}").json()["body"] == "Refunds are in cents."
        copied = {(each["user"]["login"], each["body"]) for each in api.get(f"/issues/{copy.number}/comments").json()}
    assert ("octocat", "Do not round.") in copied
    assert ("hubot", f"On {thread.path}, line {thread.line}:\n\nThat is on purpose.") in copied
    assert any(body.startswith("In a review (commented):") for _, body in copied)


@pytest.fixture
def github(monkeypatch):
    """An API that redirects to its archives on another port, and the authorization that each port was sent."""
    monkeypatch.setenv("GITHUB_TOKEN", "made-up")
    monkeypatch.delenv("GITHUB_API_URL", raising=False)
    state = SimpleNamespace(sent={}, archives={BASE: archive("top/a"), HEAD: archive("top/b")})
    pull = {"title": "A fork's", "base": {"ref": "main", "sha": BASE}, "head": {"ref": "main", "sha": HEAD}}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.sent.setdefault(self.server.role, set()).add(self.headers["Authorization"])
            commit, is_redirect = self.path.rpartition("/")[2], "/tarball/" in self.path
            self.send_response(302 if is_redirect else 200)
            self.send_header("Location", f"{urls['archives']}/{commit}")
            self.end_headers()
            if not is_redirect:
                answer = json.dumps(
                    [] if "&page=" in self.path else pull | {"merge_base_commit": {"sha": BASE}}
                ).encode()
                self.wfile.write(state.archives.get(commit, answer))

    urls = {}
    with ExitStack() as stack:
        for role in ("api", "archives"):
            server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
            server.role, urls[role] = role, f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
        state.pull, state.api_url = PullAddress.parse(f"{urls['api']}/acme/app/pull/1"), f"{urls['api']}/api/v3"
        state.other_url = urls["archives"]
        yield state


def archive(name, kind=tarfile.REGTYPE):
    content, entry = io.BytesIO(), tarfile.TarInfo(name)
    entry.type = kind
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        tar.addfile(entry, io.BytesIO())
    return content.getvalue()


def test_the_token_goes_only_to_an_api_that_the_user_named(github, monkeypatch):
    with downloaded(github.pull, None) as change:
        assert (change.repository, change.base_ref, change.head_ref) == ("app", "main", "pull-1")
    assert github.sent == {"api": {None}, "archives": {None}}

    github.sent.clear()
    with downloaded(github.pull, github.api_url):
        assert github.sent == {"api": {"Bearer made-up"}, "archives": {None}}

    github.sent.clear()
    monkeypatch.setenv("GITHUB_API_URL", github.other_url)
    with pytest.raises(CliError, match="another GitHub"), downloaded(github.pull, None):
        pass
    assert github.sent == {}


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (archive("top/../outside"), "which no commit can"),
        (archive("/absolute"), "which no commit can"),
        (archive("top/.git/config"), "which no commit can"),
        (archive("top/pipe", tarfile.FIFOTYPE), "which no commit can"),
        (archive("top/cut")[:40], "cannot be read"),
        (b"<html>", "cannot be read"),
    ],
    ids=["parent", "absolute", "git", "pipe", "cut", "html"],
)
def test_an_archive_that_is_no_commit_is_refused(github, content, expected_message):
    github.archives[HEAD] = content
    with pytest.raises(CliError, match=expected_message), downloaded(github.pull, None):
        pass
