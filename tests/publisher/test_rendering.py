"""Rendered Markdown cannot mention anyone, load an image or hide its marker, whatever the model wrote."""

import re
from dataclasses import fields, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, SIDE_HEAD, Assessment, Finding
from wakeline_github_publisher.entities import markers
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.publishing import rendering
from wakeline_github_publisher.publishing.diff_hunks import shown_lines
from wakeline_wording.safe_markdown import code, sanitize

FACTS = {"reviewer": "review", "repository_id": 1, "number": 2, "head_sha": "a" * 40, "run_id": "r"}
TASK = Task(**{field.name: FACTS.get(field.name, "") for field in fields(Task)})
PIECES = [
    *("@team", "&#64;team", "&commat;team", "![x](http://example.com/x)", "<img src=x>", "<!-- x -->", "/deploy"),
    *("`", "``", "```", "~~~", "\\", "\n", "\n\n", "\r", "    ", "> ", "- ", " ", "!", "[", "]", "|", "a", "*", "@"),
    *("| a | b |\n|-|-|\n", "- item"),
]


def summary_comment(assessment, *others):
    return markers.with_marker(
        rendering.summary(TASK, assessment, rendering.Placement(others=others), rendering.Links()),
        TASK.marker("summary"),
    )


def outside_code(markdown):
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    return re.sub(r"<code\b.*?</code>", " ", html, flags=re.DOTALL)


def test_prose_is_made_harmless_and_code_is_left_alone():
    block = "```python\n@decorator\nx: List<T> = '<!-- a -->'\n```"
    prose = "Hi @some-team, `@kept<T>` a@example.com\n/deploy\n<!-- wakeline:summary:1 --> ![x](http://x)"
    safe = sanitize(f"{prose}\n\n{block}")
    assert safe.endswith(block)
    assert "`@kept<T>` a@example.com" in safe
    for harmful in ("@some-team", "\n/deploy", "<!-- wakeline", "!["):
        assert harmful not in safe


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(*[st.lists(st.sampled_from(PIECES), max_size=12).map("".join)] * 3)
def test_no_text_pings_loads_an_image_or_hides_the_marker(summary, rationale, body):
    finding = Finding(path=f"{body}.py", severity=2, category=1, body=body)
    comment = summary_comment(Assessment(summary=summary, rationale=rationale), finding)
    html = outside_code(comment)
    assert not re.search(r"(?<![a-z])@[a-z]|<img|<!-- x", html)
    assert html.rstrip().endswith(f"<!-- {TASK.marker('summary')} -->")


def test_a_long_review_is_cut_between_blocks_and_keeps_its_marker():
    assessment = Assessment(summary="🙂" * 15_000 + "\n\n```\n" + "🙂" * 8_000, rationale="Because.")
    comment = summary_comment(assessment)
    assert len(comment) <= 65_536
    assert len(rendering.check_verdict(TASK, assessment, "failure", rendering.Links()).summary.encode()) <= 65_535
    assert ("🙂" * 15_000 in comment, "```" in comment, "Cut to fit" in comment) == (True, False, True)
    assert markers.marker_of(comment) == TASK.marker("summary")
    assert not markers.marker_of(f"> {comment}\n\nQuoted.")


def test_a_path_is_literal():
    assert outside_code(code("a`b\n@team<b>.py")).strip() == "<p> </p>"


def test_a_marker_depends_on_what_is_reviewed_and_on_no_generated_id():
    assert TASK.marker("summary") == "wakeline:summary:4a3aea7958083fcecf9e6febf4cf8344"
    same = replace(TASK, task_id="u", run_id="s", connection_id="d", repository="acme/renamed")
    assert same.marker("summary") == TASK.marker("summary")
    changes = {"repository_id": 9, "number": 9, "reviewer": "other", "head_sha": "b" * 40, "request_id": "again"}
    assert len({TASK.marker("summary"), *(replace(TASK, **{k: v}).marker("summary") for k, v in changes.items())}) == 6


@pytest.mark.parametrize(("side", "lines"), [(SIDE_HEAD, [range(1, 2), range(20, 22)]), (SIDE_BASE, [range(1, 2)])])
def test_only_a_line_feed_ends_a_line_of_a_patch(side, lines):
    patch = (
        "@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+b\x0c@@ -5 +5 @@\r@@ -6 +6 @@\u2028@@ -7 +7 @@\n"
        "@@ -19,0 +20,2 @@\n+c\n+d"
    )
    assert shown_lines(patch, at_base=side == SIDE_BASE) == lines


@pytest.mark.parametrize(
    ("summary", "rationale"),
    [
        ("| a | b |\n|-|-|\n| `x | @team <img src=x> ` |", ""),
        ("- item", "    @team <img src=x>"),
        ("[" * 12_000 + "@team", ""),
    ],
    ids=["a table splits a code span", "a list takes in indented code", "brackets"],
)
def test_text_that_only_looks_like_code_is_sanitized_too(summary, rationale):
    assert not re.search("@team|<img", outside_code(summary_comment(Assessment(summary=summary, rationale=rationale))))
