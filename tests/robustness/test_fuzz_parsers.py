"""Fuzzes the parsers: for any input, each returns a result or raises its own error type."""

import base64
import contextlib
import difflib
import io
import json
from urllib.parse import parse_qsl, urlencode

import pytest

from tests.contract.proto_declarations import services
from tests.contract.valid_messages import random_message
from tests.support.fuzzing import awkward_text, damaged, reshaped, rounds, seeded
from tests.support.trace_builders import Trace, logs_request, request
from wakeline.history.v1.service_pb2 import ListSessionsRequest
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, SIDE_HEAD, Finding
from wakeline.publisher.v1.service_pb2 import SubmitReviewRequest
from wakeline_chassis import parse_limits
from wakeline_chassis.errors import DomainError
from wakeline_chassis.paging import Cursor
from wakeline_cli.errors import CliError
from wakeline_cli.transcripts import importing
from wakeline_github_publisher.api import tool_json
from wakeline_github_publisher.publishing import diff_hunks
from wakeline_github_publisher.webhooks import payloads
from wakeline_trajectory.domain import text_blocks
from wakeline_trajectory.otlp import json_encoding, logs, spans_to_steps
from wakeline_trajectory.otlp.http_bodies import Format
from wakeline_trajectory.otlp.traces_and_logs import LOGS

CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
MESSAGES = [
    {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]},
    {"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}]},
    {"role": "assistant", "content": "Looking.", "reasoning_content": "Hm.", "tool_calls": [CALL], "name": "agent"},
    {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": "Found."}]},
]


def encoded(document):
    return json.dumps(document).encode()


def fuzz(name, count, document, parse, refusal=DomainError, encode=encoded):
    """Feeds a parser mutations of a document. Some must be accepted and some refused, or the fuzzing is too weak."""
    random, taken = seeded(name), 0
    parse(encode(document))
    for number in range(rounds(count)):
        case = damaged(random, encode(document)) if number % 4 == 0 else encode(reshaped(random, document))
        try:
            with contextlib.suppress(refusal):
                parse(case)
                taken += 1
        except Exception as error:
            error.add_note(f"Given {case!r}")
            raise
    assert 0 < taken < rounds(count)


def test_the_diff_parser_survives_fuzzing():
    random = seeded("patches")
    for _ in range(rounds(300)):
        base = [f"{number}{awkward_text(random)}".replace("\n", "") for number in range(random.randrange(30))]
        head = [each for line in base for each in random.choices([[line], [], [line, "@@ -1 +1 @@"]], [20, 1, 1])[0]]
        patch = "\n".join(list(difflib.unified_diff(base, head, lineterm=""))[2:])
        groups = list(difflib.SequenceMatcher(None, base, head).get_grouped_opcodes())
        for side, start in [(SIDE_BASE, 1), (SIDE_HEAD, 3)]:
            shown = [range(group[0][start] + 1, group[-1][start + 1] + 1) for group in groups]
            assert diff_hunks.shown_lines(patch, at_base=side == SIDE_BASE) == [lines for lines in shown if lines]
            broken = damaged(random, patch.encode()).decode(errors="replace")
            diff_hunks.nearest(diff_hunks.shown_lines(broken, at_base=side == SIDE_BASE), 1)
            diff_hunks.excerpt(broken, Finding(side=side, line=random.randrange(30), start_line=random.randrange(30)))
    assert diff_hunks.shown_lines(f"@@ -1 +{'9' * 5000} @@", at_base=False) == []


def test_the_page_token_parser_survives_fuzzing():
    """Anyone can put any payload in a page token, because its checksum uses no secret."""
    cursor = Cursor(ListSessionsRequest(), "acme")

    def parse(payload):
        token = base64.urlsafe_b64encode(cursor._check(payload) + payload).decode()
        number, text = Cursor(ListSessionsRequest(page_token=token), "acme").position(int, str)
        assert (type(number), 0 <= number < 2**63, b"\0" in text.encode()) == (int, True, False)

    fuzz("cursors", 1000, [1_751_328_000_000_000, "session"], parse)
    with pytest.raises(DomainError):
        parse(b"[" * 5000)


def test_the_otlp_json_parser_survives_fuzzing():
    trace = Trace()
    sent = {"llm.input_messages.0.message.role": "user", "llm.token_count.prompt": 3, "nested": {"list": [1.5, b"x"]}}
    chat = trace.chat(2, 1, sent, input=5, output=2, cached=1)
    chat.events.add(name="exception", time_unix_nano=1)
    chat.links.add(trace_id=bytes(16), span_id=bytes(8))
    document = json.loads(json_encoding.encode(request(trace.tool(1), chat)))
    fuzz("otlp", 400, document, lambda body: spans_to_steps.read(Format.JSON.read(body)[0]))


def test_the_otlp_log_parser_survives_fuzzing():
    trace = Trace()
    (span,), _ = spans_to_steps.read(request(trace.chat(1)))
    origin, alone = (text_blocks.join(span.step.texts[name], span.step.blocks) for name in ("origin", "span"))
    records = [
        trace.log(1, "gen_ai.user.message", {"content": {"role": "user", "parts": [{"text": "Hi"}]}}, {"user.id": "u"}),
        trace.log(1, "", json.dumps({"message": {"tool_calls": [CALL]}}), {"event.name": "gen_ai.choice"}),
        trace.log(1, "gen_ai.client.inference.operation.details", attributes={"gen_ai.output.messages": MESSAGES}),
    ]

    def read_and_join(body):
        stored = [text_blocks.join(each.ref, each.blocks) for each in logs.read(Format.JSON.read(body, LOGS)[0])[0]]
        return spans_to_steps.read_one(logs.join_to_span(alone, stored), origin), logs.render(stored)

    fuzz("otlp logs", 400, json.loads(json_encoding.encode(logs_request(*records))), read_and_join)


@pytest.mark.parametrize(
    "attribute",
    ["gen_ai.input.messages", "gen_ai.output.messages", "ai.prompt.messages", "ai.response.toolCalls", "input.value"],
)
def test_a_span_is_read_whatever_json_its_attributes_hold(attribute):
    random, trace = seeded(attribute), Trace()
    parts = [{"type": "tool_call", "id": "c", "name": "look", "arguments": {}}, {"type": "text", "content": "Hi."}]
    document = [*MESSAGES[2:], {"role": "assistant", "parts": parts}, {"toolCallId": "c", "toolName": "t", "input": ""}]
    for _ in range(rounds(100)):
        good, _ = spans_to_steps.read(request(trace.chat(1, 0, {attribute: json.dumps(reshaped(random, document))})))
        assert len(good) == 1


@pytest.mark.parametrize("form", ["messages", "export"])
def test_the_transcript_importer_survives_fuzzing(form):
    media = {"media": {"media_type": "image/png", "data": "AAAA"}}
    entry = {"entry_id": "e", "kind": "ENTRY_KIND_USER", "position": "1", "parts": [{"text": "Hi."}, media]}
    session = {"session_id": "s", "labels": {"team": "a"}, "settings": {"model": "m"}}
    export = [{"session": session}, {"entry": entry | {"create_time": "2025-07-01T00:00:00Z"}}]
    document = MESSAGES if form == "messages" else export
    fuzz(form, 500, document, lambda content: importing.read(io.BytesIO(content)), CliError)


def test_the_webhook_parser_survives_fuzzing():
    document = {
        "action": "created",
        "installation": {"id": 1},
        "repository": {"id": 1, "full_name": "acme/shop"},
        "sender": {"id": 1, "login": "author"},
        "issue": {"number": 1, "pull_request": {}},
        "comment": {"id": 1, "body": "@app review", "in_reply_to_id": 2},
    }
    fuzz("webhooks", 600, document, lambda body: payloads.parse(body).trigger("issue_comment", "app[bot]"))


def test_the_form_parser_agrees_with_the_standard_library(monkeypatch):
    monkeypatch.setattr(parse_limits, "_FORM_PIECE_BYTES", 2)
    random = seeded("forms")
    for _ in range(rounds(500)):
        form = urlencode({awkward_text(random): awkward_text(random) for _ in range(3)})
        broken = "name=" + damaged(random, form.encode()).decode("ascii", "ignore").replace("&", "")
        for text in (form, broken):
            fields = parse_limits.form_fields(text.encode(), 3)
            assert {name: value.decode(errors="replace") for name, value in fields.items()} == dict(parse_qsl(text))


def test_the_tool_argument_parser_survives_fuzzing():
    def parse(body):
        with contextlib.suppress(json.JSONDecodeError, UnicodeDecodeError):
            tool_json.parse(json.loads(body), SubmitReviewRequest())

    finding = {"key": "k", "path": "a", "line": 1, "severity": "error", "body": "Wrong."}
    assessment = {"score": 1, "complete": True, "coverage": {"reviewed_paths": ["a"]}, "findings": [finding]}
    fuzz("tools", 600, {"head_sha": "a" * 40, "assessment": assessment}, parse)


def test_the_protobuf_size_check_survives_fuzzing(monkeypatch):
    """The size check reads every valid message, and fails cleanly on a damaged one."""
    random = seeded("parts")
    requests = [method.input_type for service in services() for method in service.methods]
    for descriptor in requests * rounds(8):
        message = random_message(random, descriptor)
        monkeypatch.setattr(parse_limits, "MAX_PARSED_BYTES", random.choice([0, 100, 1000, 10_000]))
        with contextlib.suppress(parse_limits.TooManyParts):
            parse_limits.check_protobuf(descriptor, message.SerializeToString())
        with contextlib.suppress(parse_limits.TooManyParts, ValueError):
            parse_limits.check_protobuf(descriptor, damaged(random, message.SerializeToString()))


def test_text_is_not_counted_as_parts_and_a_collectors_full_batch_is_taken():
    text = "[" + "0," * parse_limits.MAX_JSON_VALUES + "0]"
    parse_limits.check_json(encoded({"text": f'\\"{text}'}))
    with pytest.raises(parse_limits.TooManyParts):
        parse_limits.check_json(b'["\\\\",' + text.encode() + b"]")
    large = request(*[Trace().chat(1, 0, {f"key{number}": "value" for number in range(30)})] * 8192)
    parse_limits.check_protobuf(large.DESCRIPTOR, large.SerializeToString())
