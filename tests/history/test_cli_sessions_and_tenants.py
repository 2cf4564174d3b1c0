"""`wakeline sessions`, `wakeline tenants`, and the guide."""

import io
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli_runner import Shell
from tests.support.entry_builders import ANTHROPIC, IMAGE, TRACE, assistant, call, entry, result, signed, user
from tests.support.local_platform import WAKELINE, error_line
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline._entry_text_and_media import text_of
from wakeline_cli.errors import CliError
from wakeline_cli.transcripts import importing

GUIDE = Path(__file__).parents[2] / "docs" / "session-history.md"
MESSAGES = [
    {"role": "system", "content": "Rules"},
    {"role": "user", "name": "ann", "content": [{"type": "text", "text": "Hé\u2028llo"}]},
    {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{"}}]},
    {"role": "tool", "tool_call_id": "c", "content": "ok"},
]
LINES = "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in MESSAGES)
ENTRY = '{"entry": {"entry_id": "a", "kind": "ENTRY_KIND_USER"}}'


@pytest.fixture
def cli(platform, tenant):
    env = {"WAKELINE_TOKEN": tenant.token("author", "operator")}
    return lambda *arguments, check=True, **options: platform.cli(*arguments, env=env, check=check, **options)


def test_export_and_import_round_trip(cli, history):
    history.update("name", "labels", name="Trip", labels={"b": "2", "a": "1"})
    history.append(user("nul\0\u2028\x7f" + "🙂" * 100_000, IMAGE), signed("Hm"), call("c", "{ "), result("c", TRACE))
    history.append(entry("summary", "Gist", summary_end_position=2), *(user(str(number)) for number in range(999)))
    exported = cli("sessions", "export", "s").stdout
    assert exported.replace("\n", "").isprintable()
    cli("sessions", "import", "-", "--id", "copy", input=exported)
    assert cli("sessions", "export", "copy").stdout == exported.replace('"session_id":"s"', '"session_id":"copy"')
    assert history.texts("copy") == history.texts()
    assert "is taken" in error_line(cli("sessions", "import", "-", input=exported, check=False), 1)


@pytest.mark.parametrize(
    "content",
    [
        LINES.encode(),
        ("\n" + LINES.replace("\n", "\r\n \r\n")).encode("utf-8-sig"),
        LINES.encode("utf-16"),
        json.dumps(MESSAGES, indent=2).encode(),
        json.dumps({"model": "m", "messages": MESSAGES}).encode(),
        json.dumps({"system": "Rules", "messages": MESSAGES[1:]}, indent=2).encode("utf-16"),
        LINES.replace("\u2028", "\\u2028").encode("cp1252"),
    ],
    ids=["lines", "bom-crlf-blank", "utf-16", "array", "request", "system", "cp1252"],
)
def test_a_message_list_reads_the_same_however_it_was_saved(content):
    entries = importing.read(io.BytesIO(content)).entries
    assert [(each.kind, text_of(each), each.tool_call.call_id) for each in entries] == [
        (7, "Rules", ""),
        (1, "Hé\u2028llo", ""),
        (4, "{", "c"),
        (5, "ok", "c"),
    ]
    assert "ann" in entries[1].parts[-1].envelope


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        ('{"role": "user", "content": "cut', "not JSON"),
        ('{"role": "user"', "not JSON"),
        ('{"role": "wizard", "content": ""}', "role"),
        ('{"role": "user", "contents": "typo"}', "needs content"),
        ('{"role": "user", "content": "a", "content": "b"}', "same key twice"),
        ('{"role": "tool", "content": ""}', "tool_call_id"),
        ('{"role": "user", "content": "\\ud83d"}', "surrogate"),
        ('{"role": "user", "content": [{"type": "hologram"}]}', "content part"),
        ('{"entry": {"entry_id": "b"}}', "kind is required"),
        ('{"entry": {"entry_id": "b", "kind": "ENTRY_KIND_TOOL_CALL"}}', "tool_call belongs"),
        ('{"entry": {"entry_id": "b", "kind": "ENTRY_KIND_USER", "position": 7}}', "expected position 2"),
        ('{"role": "assistant", "contents": "typo"}', "needs content"),
        ('{"entry": {"entry_id": "b", "kind": 1e999}}', "infinity"),
        ('{"entry": {"parts": [{"media": {"media_type": "image/png", "data": "iVBO!!!!"}}]}}', "not base64"),
        ('{"entry": {"colour": 1}}', "colour"),
        ('{"session": {"session_id": "second"}}', "second conversation"),
        (ENTRY, "same entry_id"),
        ('{"a":' * 100_000, "too deeply"),
        ("7", "expected"),
        ("// A note", "not JSON"),
        ('[{"role": "user", "content": ""},]', "not JSON"),
        ('[{"role": "user", "content": ""}, {"role": "user"}]', r"in \[1\], a user message needs content"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_bad_line_is_named(bad, fault):
    with pytest.raises(CliError, match=f"^Line 3: .*{fault}"):
        importing.read(io.BytesIO(f"{ENTRY}\r\n\r\n{bad}\r\n{LINES}".encode()))


def test_a_fault_in_a_document_of_many_lines_is_named_by_its_line():
    content = "\n" + json.dumps(MESSAGES, indent=2).replace('"Rules"', "Rules")
    with pytest.raises(CliError, match=r"^Line 5: this is not JSON"):
        importing.read(io.BytesIO(content.encode()))


def test_an_anthropic_request_is_imported_whole(tenant, history):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw=="}}
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
    use = {"type": "tool_use", "id": "c", "name": "look", "input": {"at": "it"}}
    answer = {"type": "tool_result", "tool_use_id": "c", "content": "No.", "is_error": True}
    request = {
        "model": "a-model",
        "system": [{"type": "text", "text": "Rules", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "See?"}, image]},
            {"role": "assistant", "content": [thinking, {"type": "text", "text": "Looking."}, use]},
            {"role": "user", "content": [answer]},
        ],
    }
    shell = Shell.of(tenant, "author", "member")
    shell("sessions import - --id claude", stdin=json.dumps(request).encode())
    assert history.texts("claude") == ["Rules", "See?", "Hm.", "Looking.", '{"at": "it"}', "No."]
    first, reply, last = history.render(ANTHROPIC, "claude").arguments()["messages"]
    assert [first, reply] == request["messages"][:2]
    assert (last["content"][0]["tool_use_id"], last["content"][0]["is_error"]) == ("c", True)
    exported = shell("sessions export claude")
    assert "a-model" in exported
    assert "cache_control" in exported


def test_an_interrupted_import_says_how_to_finish_it(platform, tenant, history, tmp_path):
    texts = [str(number) for number in range(4001)]
    (file := tmp_path / "long.json").write_text(json.dumps([{"role": "user", "content": text} for text in texts]))
    shell = Shell.of(tenant, "author", "operator")
    # Slow enough to be interrupted, and the import has to wait for the limit.
    shell("tenants set --calls-per-second 1")
    with platform.background(WAKELINE, "sessions", "import", file, env=shell.env) as importer:
        session_id = importer.stderr.readline().split("--id ")[1].strip()
        stored = "SELECT FROM session_history.entries WHERE tenant_id = $1 LIMIT 1"
        eventually(lambda: sql(platform.status().postgres.url, stored, tenant.name))
        importer.send_signal(signal.SIGINT)
        assert importer.wait(30) == 130
        assert importer.stderr.read().endswith(f"To finish the import, run the same command with --id {session_id}\n")
    shell("tenants set --calls-per-second 3")
    shell("sessions import --id", session_id, file)
    exported = [json.loads(line) for line in shell("sessions export", session_id).splitlines()[1:]]
    assert [line["entry"]["parts"][0]["text"] for line in exported] == texts


def test_a_bad_file_stores_nothing(cli, history):
    refused = cli("sessions", "import", "-", "--id", "new", input=LINES * 300 + "oops\n", check=False)
    assert error_line(refused, 2).startswith("Line 1,201: ")
    assert history.listed() == ["s"]


def test_users_text_cannot_drive_the_terminal(cli, history):
    history.update("name", name="\x1b]0;title\x07\nSESSION")
    history.append(user("\x1b[2J[bold]Hi\n2 assistant\x9b"))
    shown, listed = cli("sessions", "show", "s").stdout, cli("sessions", "list").stdout
    assert not re.search("[\x07\x1b\x9b]", shown + listed)
    assert "[bold]Hi\n  2 assistant" in shown
    assert len(listed.splitlines()) == 2


def test_text_that_the_terminal_cannot_show_is_escaped(platform, tenant, history):
    history.append(user("Héllo"))
    env = {"WAKELINE_TOKEN": tenant.token("author"), "PYTHONIOENCODING": "ascii"}
    assert "H\\xe9llo" in platform.cli("sessions", "show", "s", env=env, check=True).stdout


def test_tail_follows_until_the_deletion(platform, tenant, history):
    history.append(user("a"), user("b"))
    command = (WAKELINE, "sessions", "tail", "s", "-n", "1", "--json")
    with platform.background(*command, env={"WAKELINE_TOKEN": tenant.token("author")}) as tail:
        changes = map(json.loads, tail.stdout)
        assert next(changes)["head_position"] == "1"
        assert next(changes)["entries"][0]["parts"] == [{"text": "b"}]
        history.append(assistant("c"))
        assert next(changes)["entries"][0]["parts"] == [{"text": "c"}]
        history.delete()
        assert next(changes)["deleted"]
        assert tail.wait(30) == 0


def test_the_guides_examples_run(platform, tenant, cli, history, tmp_path):
    path = f"{Path(WAKELINE).parent}:{platform.env['PATH']}"
    env = platform.env | {"WAKELINE_TOKEN": tenant.token("author", "operator"), "PATH": path}
    for language, command in (("python", [sys.executable, "-c"]), ("sh", ["sh", "-ec"])):
        script = "\n".join(re.findall(rf"```{language}\n(.*?)```", GUIDE.read_text(), re.DOTALL))
        done = subprocess.run([*command, script], env=env, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
    assert history.listed() == ["greeting", "trip-4", "trip-2", "support-17", "s"]
    assert history.texts("trip-4") == history.texts("trip-2")
    settings = json.loads(cli("tenants", "show", "--json").stdout)
    assert [each["calls_per_second"] for each in settings.values()] == [500] * 4
    assert settings["session-history"]["retention"] == f"{90 * 86400}s"
