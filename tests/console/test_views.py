import json
import re
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeline.history.v1.session_pb2 import Session
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent, Profile
from wakeline.trajectory.v1.run_pb2 import Run, Step
from wakeline_console.views import excerpts, formats, json_tree, links, markdown, waterfall
from wakeline_console.views.conversation import Conversation
from wakeline_console.web.templates import Templates


def test_markdown_is_formatted_and_inert():
    page = markdown.rendered(
        "**Bold** <b onclick=x>raw</b> ![pixel](https://images.invalid/a.png) [run](javascript:x) [out](/sign-out)"
        " [web](https://example.com)\n\n| a |\n|:-:|\n| \ud800\0 |"
    )

    assert "<strong>Bold</strong> &lt;b onclick=x&gt;" in page
    assert '<a href="https://example.com" rel="noopener noreferrer nofollow">' in page
    assert [word for word in ("<img", 'href="javascript', 'href="/', "style=", "\ud800", "\0") if word in page] == []


@pytest.mark.parametrize(
    "text",
    [f"[a]: https://example.com/{'x' * 2000}\n\n{'[a] ' * 200}", f"{'|a' * 100}\n{'|-' * 100}\n" + "x\n" * 100],
    ids=["one link used often", "a wide table of short rows"],
)
def test_short_markdown_cannot_make_a_huge_page(text):
    assert len(markdown.rendered(text)) < 10 * len(text)


def test_ordinary_tables_and_defined_links_are_formatted():
    page = markdown.rendered("a|b|c\n-|-|-\n1|2|3\n4\n\n[one][it], [two][it]\n\n[it]: https://example.com/a/long/path")

    assert (page.count("<td>"), page.count('href="https://example.com/a/long/path"')) == (6, 2)


def test_data_keeps_its_digits_and_its_repeated_keys_and_shows_changes_as_diffs():
    patch = json.dumps("--- a\n+++ b\n@@ -7,2 +7,2 @@\n same\n--- old\n+new\f\n\\ No newline at end of file")
    node = json_tree.of(f'{{"n": 1.10, "n": 1e999, "patch": {patch}, "oldText": "a\\nb", "newText": "a\\nc"}}')

    assert [(key, value.text) for key, value in node.members[:2]] == [("n", "1.10"), ("n", "1e999")]
    patched, edited = ([line[:4] for line in value.lines if line.kind != "note"] for _, value in node.members[2:])
    assert patched == [("same", "same", 7, 7), ("removed", "-- old", 8, 0), ("added", "new\f", 0, 8)]
    assert edited == [("same", "a", 1, 1), ("removed", "b", 2, 0), ("added", "c", 0, 2)]


@pytest.mark.parametrize("text", ["[" * 50_000, "[" * 30 + "]" * 30, json.dumps([0] * 5000), '{"cut": "sho'], ids=len)
def test_data_that_is_broken_or_too_large_is_plain_text(text):
    assert json_tree.of(text) == json_tree.Node("lines", text)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.text(min_size=1), st.integers(4, 9))
def test_clips_join_into_their_text(text, limit):
    data, start, joined = text.encode(), 0, ""
    while start < len(data):
        excerpt = excerpts.cut(data[start:], "/text", len(data), start, shown_as="data", limit=limit)
        joined, start = joined + excerpt.text, excerpt.end
    assert joined == text


@pytest.mark.parametrize("given_id", ["a/b", ".", "..", "=..", "50%2F", "?a#b", "é "])
def test_any_id_is_one_segment_of_an_address(given_id):
    _, _, segment = links.to("runs", given_id).split("/")

    assert segment not in (".", "..")
    assert links.id_in(segment) == given_id


def test_a_waterfall_shows_each_step_once_under_its_parent():
    parents = {"loop": "back", "a": "", "b": "", "a1": "a", "back": "loop", "stray": "elsewhere"}
    steps = [Step(step_id=name, parent_step_id=parent, start_time={"seconds": 9}) for name, parent in parents.items()]

    rows = waterfall.rows(steps, {}, waterfall.Scale.of(Run(), steps))

    shown = [(row.step.step_id, row.depth) for row in rows]
    assert shown == [("a", 0), ("a1", 1), ("b", 0), ("stray", 1), ("loop", 1), ("back", 2)]


def test_a_long_request_is_shown_in_parts_with_its_instructions_first():
    messages = [{"role": "user", "content": f"Message {number}"} for number in range(100)]

    sent = Conversation.parse(
        json.dumps({"messages": messages, "system": "Rules.", "model": "m", "tools": [{"name": "t"}]})
    )

    assert [(each.kind, each.piece.text) for each in sent.parts[:2]] == [("system", "Rules."), ("user", "Message 0")]
    assert (sent.page(0), sent.page(60)) == (range(60), range(60, 101))
    assert (sent.parameters, [name for name, _ in sent.tool_texts]) == ({"model": "m"}, ["t"])


def test_a_requests_tools_and_parameters_are_bounded():
    large = "x" * 2**18
    many, long = (
        Conversation.parse(json.dumps({"messages": [], "tools": tools, "metadata": large}))
        for tools in ([{}] * 1000, [{"name": "t", "description": large}] * 6)
    )

    assert (len(many.tool_texts), len(long.tool_texts)) == (256, 4)
    assert len(many.parameters_text) < len(large)


def test_the_answer_to_a_request_for_permission_takes_the_place_of_its_buttons():
    def drawn(**event):
        ctx = SimpleNamespace(identity=SimpleNamespace(form_key="key"))
        return Templates().render("live_event.html", ctx=ctx, execution_id="e", event=ExecutionEvent(**event))

    asked = drawn(permission_requested={"permission_id": '"p', "title": "<i>Edit", "arguments": "{}", "waits": True})
    answered = drawn(permission_answered={"permission_id": '"p', "answer": "PERMISSION_ANSWER_ALLOWED"})

    (place,) = re.findall(r'id="permission-\w+"', answered)
    for part in (place, 'action="/executions/e/permission"', 'value="&#34;p"', "&lt;i&gt;Edit"):
        assert part in asked
    assert "allowed" in answered


@pytest.mark.parametrize(
    ("provider", "model", "chosen"),
    [
        ("local", "qwen:7b", "thrifty"),
        ("openai", "large", "thorough"),
        ("openai", "small", "thrifty"),
        ("", "large", "thorough"),
        ("thorough", "", ""),
    ],
)
def test_a_fork_is_offered_the_profile_that_runs_its_sessions_model(provider, model, chosen):
    profiles = [
        Profile(name="outsider"),
        Profile(name="thrifty", models=["local:qwen:7b", "openai:small", "openai:large"]),
        Profile(name="thorough", models=["openai:large"]),
    ]
    assert formats.profile_of(Session(settings={"provider_profile": provider, "model": model}), profiles) == chosen
