"""The files and addresses that an operator gives, with no platform running."""

import json
import os
import pty
import re
import subprocess
import tomllib
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli_runner import Shell
from tests.support.local_platform import WAKELINE
from wakeline.publisher.v1.policy_pb2 import Policy
from wakeline_cli.github.links_file import read_links
from wakeline_cli.github.policy_file import toml_of
from wakeline_cli.github.pull_request_address import PullAddress
from wakeline_cli.terminal import printable
from wakeline_wording import reasons
from wakeline_wording.policy_dict import DEFAULTS

ROOT = Path(__file__).parents[2]
LINKS = "login,id,user\noctocat,,zoë\n,583,007\n"


@pytest.mark.parametrize(
    "content",
    [
        LINKS.encode(),
        LINKS.replace("\n", "\r\n").encode("utf-8-sig"),
        LINKS.encode("cp1252"),
        LINKS.replace(",", "\t").encode("utf-16"),
        ("sep=;\n" + LINKS.replace(",", ";").replace("\n", "\n;;\n\n")).encode(),
        'Our team\n\n"User", "GitHub ID",Note,GitHub login\n zoë ,,"a,\nb",@octocat\n# left\n007,583.0'.encode(),
    ],
    ids=["plain", "windows", "cp1252", "utf-16", "semicolons", "typed"],
)
def test_links_read_the_same_however_they_were_saved(tmp_path, content):
    (tmp_path / "links.csv").write_bytes(content)
    links = [row.link for row in read_links(tmp_path / "links.csv")]
    assert [(each.login, each.github_account_id, each.user) for each in links] == [
        ("octocat", 0, "zoë"),
        ("", 583, "007"),
    ]


@pytest.mark.parametrize(
    ("command", "content", "expected_message"),
    [
        ("links import", b"", "line 1: Expected a header"),
        ("links import", b"octocat,ann\nlogin,user\nhubot,bo\n", "line 1: Expected a header"),
        ("links import", b"login,user\n", "no links"),
        ("links import", b"login,user\n\noctocat,\n", "line 3: The user is missing"),
        ("links import", b"id,user\n1.2E+07,ann\n", "line 2: '1.2E+07' is not an account's id"),
        ("links import", b"login,user\na,b\noctocat,Lee, Ann\n", "line 3: The row has more cells"),
        ("links import", b'login,user\na,"b\nc,d\n', "line 2: The row is not CSV"),
        ("links import", b"PK\x03\x04\0", "The file is not text"),
        ("links import", b"id,user\n" + b"1,a\n" * 10_001, "line 10002: A file holds at most 10,000"),
        ("policy set", b"\n", "empty"),
        ("policy set", b"drafts = true\nbots = \n", "line 2"),
        ("policy set", b'{\n"drafts": true,\n}', "line 3: Not JSON"),
        ("policy set", b'{"bots": true, "bots": false}', "bots is given twice"),
        ("policy set", b'{"instructions": "\\ud800"}', "half of a character"),
        ("policy set", b"draft = true", "draft is not a known key. Did you mean drafts?"),
        ("policy set", b'drafts = "false"', "drafts takes true or false"),
        ("policy set", b"passing_score = true", "passing_score takes a whole number"),
        ("policy set", b"events = []", "events cannot be empty"),
        ("policy set", b'ignored_paths = "vendor"', "ignored_paths must be a list"),
        ("policy set", b'[repositories."a/b".tools]\ncomment = "ask"', 'repositories."a/b".tools.comment takes allow'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_line_or_key_before_anything_starts(stopped, tmp_path, command, content, expected_message):
    (tmp_path / "file").write_bytes(content)
    assert expected_message in Shell(stopped).fails(2, f"github {command}", tmp_path / "file")


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("github connect --app-id 1 --key-file key.pem", "--repository or --installation"),
        ("github connect --app-id Iv1.abc --key-file key.pem --installation 1", "--app-id"),
        ("github connect --app-id 1 --key-file missing.pem --installation 1", "No such file"),
        ("github connect --app-id 1 --key-file other.txt --installation 1", "private key"),
        ("github connect --app-id 1 --key-file key.pem --installation 1", "GITHUB_WEBHOOK_SECRET"),
        ("github disconnect github", "--yes"),
        ("github disconnect sandbox --yes", "kept for local reviews"),
        ("github repositories enable --only", "Either name"),
        ("github show --connection=", "--connection"),
        ("github manifest --public-url wakeline.example.com", "https://"),
        ("reviews request acme/billing", "Expected a pull request"),
        ("review http://127.0.0.1/acme/../pull/7", "Expected a pull request"),
        ("review http://127.0.0.1/acme/billing/pull/7 --base main", "--base does not apply"),
        ("review . --reviewer security", "--reviewer does not apply"),
    ],
)
def test_bad_usage_gets_one_line(stopped, tmp_path, monkeypatch, command, expected_message):
    monkeypatch.chdir(tmp_path)
    Path("key.pem").write_text("-----BEGIN PRIVATE KEY-----\n")
    Path("other.txt").write_text("secret\n")
    assert expected_message in Shell(stopped).fails(2, command)


def test_a_terminal_is_asked_for_the_webhook_secret_and_does_not_show_it(stopped, tmp_path):
    (tmp_path / "key.pem").write_text("-----BEGIN PRIVATE KEY-----\n")
    command = [WAKELINE, "github", "rotate", "--key-file", tmp_path / "key.pem"]
    screen, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=Shell(stopped).env, start_new_session=True, **streams) as process:
        assert process.stderr.read(16) == b"Webhook secret: "
        os.write(screen, b"made-up\n")
        assert b"Nothing has run" in process.stderr.read()
    os.write(terminal, b"end")
    assert os.read(screen, 100) == b"end"
    os.close(screen)
    os.close(terminal)


@given(st.text(st.characters(codec="utf-8") | st.sampled_from('"\\\n\r\x1b')))
def test_any_text_is_safe_to_print_and_reads_back_the_same(text):
    document = {"instructions": text, "repositories": {text: {"tools": {text: "deny"}, "ignored_paths": [text]}}}
    printed = toml_of(document)
    assert (tomllib.loads(printed), printable(printed)) == (document, printed)


@pytest.mark.parametrize(
    ("url", "api_url"),
    [
        ("https://GitHub.com/acme/my.app/pull/7/files?w=1#r2", "https://api.github.com"),
        ("https://acme.ghe.com/acme/my.app/pull/7", "https://api.acme.ghe.com"),
        ("https://github.com.example/acme/my.app/pull/7", "https://github.com.example/api/v3"),
        ("acme/my.app#7", None),
    ],
)
def test_a_pull_requests_address_gives_its_api(url, api_url):
    pull = PullAddress.parse(url)
    assert (str(pull), pull.api_url) == ("acme/my.app#7", api_url)


def test_the_shipped_manifest_and_the_link_ask_for_the_same(stopped):
    shell, command = Shell(stopped), "github manifest --public-url https://wakeline.example.com/"
    manifest = shell.json(command)
    assert manifest == json.loads((ROOT / "deploy/github-app-manifest.json").read_text())

    link = urlsplit(shell(command, "--organization", "acme").strip())
    query = parse_qs(link.query)
    assert link.path == "/organizations/acme/settings/apps/new"
    assert query["webhook_url"] == ["https://wakeline.example.com/webhooks/github"]
    assert query["events[]"] == manifest["default_events"]
    assert {name: query[name][0] for name in manifest["default_permissions"]} == manifest["default_permissions"]
    assert "webhook_active=false" in shell("github manifest")


def test_every_key_and_code_of_the_protos_has_plain_words_and_a_place_in_the_guide():
    def named_above(proto, field):
        comment = re.search(rf"((?: *//.*\n)+) *string {field} =", (ROOT / "protos/wakeline" / proto).read_text())[1]
        return set(re.findall(r"`(\w+)`", comment))

    assert set(reasons.IGNORED) == named_above("publisher/v1/audit.proto", "reason")
    assert set(reasons.UNPUBLISHED) == named_above("type/v1/receipt.proto", "code")
    assert set(reasons.UNFINISHED) == named_above("publisher/v1/task.proto", "reason")
    assert set(DEFAULTS) == set(Policy.DESCRIPTOR.fields_by_name)
    guide = (ROOT / "docs/github.md").read_text()
    assert [name for name in (*reasons.IGNORED, *reasons.UNPUBLISHED, *DEFAULTS) if f"`{name}`" not in guide] == []
