"""The components of an ACP agent's turn that can be tested without a platform."""

import asyncio
import json
import tempfile

import pytest

from tests.support.executors import bubblewrap_or_skip
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_SUMMARY, ENTRY_KIND_USER, Entry
from wakeline_runtime.agents.acp import history_replay
from wakeline_runtime.agents.acp.protocol.conversion import usage_of
from wakeline_runtime.agents.acp.protocol.mcp_bridge import serve_tools
from wakeline_runtime.agents.acp.protocol.transport import AgentTransport
from wakeline_runtime.config.agents_file import redact_secrets
from wakeline_runtime.config.agents_schema import Confinement
from wakeline_runtime.isolation.executors import Local
from wakeline_runtime.isolation.interface import Command


async def test_the_relay_runs_on_what_it_asks_to_be_shown_and_under_a_long_tmpdir(tmp_path, monkeypatch):
    (long := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "it", "version": "1"}}
    greeting = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": about})
    async with serve_tools(tools=None) as relay:
        command = Command(relay.argv, tmp_path, Confinement(), read_only=relay.paths)
        async with bubblewrap_or_skip().start(command) as process:
            process.stdin.write(f"nonsense\n{greeting}\n".encode())
            refusal, answer = [json.loads(await process.stdout.readline()) for _ in range(2)]
            process.stdin.close()
            assert await process.wait() == 0
    assert (refusal["error"]["code"], answer["result"]["serverInfo"]["name"]) == (-32700, "wakeline")


async def test_requests_that_get_no_answer_are_bounded(tmp_path):
    async with Local().start(
        Command(["yes", '{"jsonrpc":"2.0","id":1,"method":"x"}'], tmp_path, Confinement())
    ) as agent:
        wire, taken = AgentTransport(agent, asyncio.sleep), 0
        while await wire.receive():
            taken += 1
    assert (taken, wire.failure.reason) == (128, "AGENT_OUTPUT_TOO_LARGE")


@pytest.mark.parametrize(
    ("total", "counts", "expected"),
    [
        (128, {"inputTokens": 10, "outputTokens": 20, "cachedReadTokens": 90, "thoughtTokens": 8}, (100, 28)),
        (120, {"inputTokens": 100, "outputTokens": 20, "cachedReadTokens": 90, "thoughtTokens": 8}, (100, 20)),
        (0, {"inputTokens": 0, "outputTokens": 0}, None),
        (1, {"inputTokens": 10**30, "outputTokens": 1}, None),
        (500, {"inputTokens": 100, "cachedReadTokens": 90}, (100, 0)),
        (500, {}, None),
        ("many", {"inputTokens": 10, "outputTokens": 20}, None),
    ],
)
def test_usage_includes_its_parts_once_and_is_never_complete(total, counts, expected):
    usage = usage_of({"usage": {"totalTokens": total, **counts}})
    assert ((usage.input.value, usage.output.value) if usage.input.known else None) == expected
    assert (usage.input.complete, usage.output.complete) == (False, False)


@pytest.mark.parametrize("tail", ['key-"1234" failed', '-"1234" failed', 'key-\\"1234\\" failed'])
def test_a_secret_is_redacted_whether_whole_truncated_or_quoted(tail):
    assert redact_secrets(tail, ['key-"1234"\n']) == "[secret] failed"


def replayed(*entries):
    told = history_replay.HistoryReplay()
    for position, entry in reversed(list(enumerate(entries, 1))):
        entry.position = position
        if not told.add_older(entry):
            break
    return [json.loads(line)["text"] for line in told.text.splitlines()]


def user(text):
    return Entry(kind=ENTRY_KIND_USER, parts=[{"text": text}])


def test_a_history_replay_keeps_the_latest_entries_and_stops_at_a_summary():
    summary = Entry(kind=ENTRY_KIND_SUMMARY, parts=[{"text": "Summary."}], summary_end_position=1)
    assert replayed(user("Old."), user("Kept."), summary, user("New.")) == ["Kept.", "Summary.", "New."]
    long = replayed(*(user(f"{number} " * 50_000) for number in range(9)))
    assert (long[0], long[-1][0]) == ("Older entries were left out.", "8")
    assert sum(map(len, long)) <= history_replay.MAX_BYTES
