"""`review`, `demo`, `why` and `runs`, on a platform that is already running."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli_runner import Shell
from tests.support.git_repositories import Repository
from tests.support.local_platform import error_line
from wakeline.type.v1.usage_pb2 import Cost, TokenCount
from wakeline_wording import figures

KEPT = "".join(f"value_{number} = {number}\n" for number in range(30))


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "my project")
    repository.commit({"old.py": f"print(already_wrong)\n{KEPT}", "gone.py": "x = 1\n", "logo.png": b"\x89PNG\0"})
    repository.branch("change")
    return repository


def fingerprint(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_findings_land_on_the_changed_lines_and_the_repository_is_untouched(platform, repository):
    repository.commit(
        {
            "old.py": None,
            "gone.py": None,
            "données/新.py": f"print(already_wrong)\n{KEPT}print(renamed_wrong)\n",
            "logo.png": b"\x89PNG\0changed",
            "windows.py": b"\xef\xbb\xbfa = 1\r\n\x0c\r\nprint(crlf_wrong)",
        }
    )
    repository.write({"draft.txt": "a\n<<<<<<< ours\nb\n=======\nc\n>>>>>>> theirs\n"})
    before = fingerprint(repository.path)

    def findings(*flags):
        review = json.loads(platform.cli("review", repository.path, "--json", *flags, check=True).stdout)
        assert review["conclusion"] == "failure"
        return {(finding["path"], finding["line"]) for finding in review["findings"]}

    committed = {("données/新.py", 32), ("windows.py", 3)}
    assert findings() == committed
    assert findings("--working-tree") >= committed | {("draft.txt", 2)}
    assert fingerprint(repository.path) == before


def test_an_untracked_env_file_is_named_and_never_reaches_the_model(tenant, repository):
    repository.write({".env": "PASSWORD=not-for-the-model\n", "new.py": "print(for_the_model)\n"})

    result = Shell.of(tenant).run("review --working-tree --json", repository.path)

    assert (json.loads(result.stdout)["left_out"], "Left out '.env'" in result.stderr) == ([".env"], True)
    sent = json.dumps(tenant.sandbox.model_requests())
    assert ("for_the_model" in sent, "not-for-the-model" in sent) == (True, False)


def test_the_demo_recovers_a_lost_answer_twice_and_its_commands_work_when_pasted(platform):
    demo = json.loads(platform.cli("demo", "--json", check=True).stdout)
    writes = [(r["path"].rpartition("/")[2], r["status"]) for r in demo["github_requests"] if r["method"] == "POST"]
    assert [write for write in writes if write[0] != "access_tokens"] == [
        ("check-runs", 201),
        ("reviews", 200),
        ("comments", 502),
    ]
    run = json.loads(platform.cli("runs", "show", demo["run_id"], "--json", check=True).stdout)
    assert (run["session_id"], run["usage"]["total"]["complete"]) == (demo["session_id"], True)

    printed = platform.cli("demo", check=True).stdout
    assert re.search(r"\$0\.0\d+ \(simulated\)", printed)
    commands = re.findall(r"^ +(WAKELINE_HOME=.*)$", printed, re.MULTILINE)
    why, listed, *_ = (
        subprocess.run(["sh", "-c", c], capture_output=True, text=True, check=True).stdout for c in commands
    )
    for expected in (
        "Review pull request",
        "read_file path=billing/invoices.py",
        "Score 2/5",
        "cached",
        "#issuecomment-",
    ):
        assert expected in why
    assert demo["run_id"] in listed


def test_why_shows_long_text_in_full_and_lets_no_escape_sequence_through(platform, repository):
    repository.commit({"long.py": f"# \x1b]0;owned\x07\n{KEPT * 20}the_end = 1\n", "\x1b[2J.py": "print(wrong)\n"})
    review = platform.cli("review", repository.path, check=True).stdout
    run_id = re.search(r"why (\w+)", review)[1]
    brief, full = (platform.cli("why", run_id, *flags, check=True).stdout for flags in ([], ["--full"]))
    assert ("the_end" in brief, "the_end" in full) == (False, True)
    assert "\x1b" not in review + brief + full
    assert re.findall(r"^\s*(Reviewed|Agent|Model)\b", brief, re.MULTILINE) == ["Reviewed", "Agent", "Model"]

    colleague = {"WAKELINE_TOKEN": platform.token(user="colleague", role="member")}
    assert "No run has the id" in error_line(platform.cli("why", run_id, env=colleague), 3)


def test_bad_input_gets_one_line_and_starts_nothing(stopped, repository, tmp_path):
    for arguments, expected_message in [
        ([tmp_path], "repository"),
        ([tmp_path / "nowhere"], "nowhere"),
        ([repository.path, "--base", "v9"], "v9"),
        ([repository.path], "--working-tree"),
    ]:
        assert expected_message in error_line(stopped.cli("review", *arguments), 2)
    assert "Nothing has run" in error_line(stopped.cli("why", "anything"), 3)
    assert not stopped.home.exists()


def test_a_platform_without_the_model_says_how_to_restart(platform):
    line = error_line(platform.cli("demo", "--model", "openai:other", env={"OPENAI_API_KEY": "made-up"}), 1)
    assert line.endswith("up --detach --sandbox --model openai:other")


def test_a_port_in_use_is_reported(platform):
    urls, taken = platform.database_urls("trajectory"), platform.status().services["trajectory"].grpc
    issuer = {"issuer": "a", "audience": "a", "jwks_url": platform.status().services["trajectory"].http}
    settings = {
        "WAKELINE_DATABASE_URL": urls.server,
        "WAKELINE_WORKER_DATABASE_URL": urls.worker,
        "WAKELINE_ISSUERS": json.dumps([issuer]),
        "WAKELINE_HTTP_ADDRESS": "127.0.0.1:0",
        "WAKELINE_GRPC_ADDRESS": taken,
    }
    line = error_line(platform.cli("serve", "trajectory", env=settings), 1)
    assert line == f"Cannot listen on {taken}: Address already in use."


def test_the_readmes_example_runs(platform):
    platform.cli("demo", check=True)
    (example,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "README.md").read_text(), re.DOTALL)
    printed = subprocess.run(
        [sys.executable, "-c", example], env=platform.env, capture_output=True, text=True, check=True
    )
    assert "billing#" in printed.stdout


def test_a_figure_never_claims_more_than_is_known():
    assert figures.tokens(TokenCount()) == figures.money(Cost()) == "unknown"
    assert figures.tokens(TokenCount(value=1200, known=True)) == "at least 1,200"
    assert figures.money(Cost(amount="0.01999", known=True)) == "at least $0.0199"
    assert figures.money(Cost(amount="0.0000012", known=True, complete=True)) == "$0.0000012"
