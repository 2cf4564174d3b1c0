"""A finding's quote confirms or corrects its lines, and a suggestion replaces only the lines that were meant."""

import time

import pytest

from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline_github_publisher.entities.source_text import SourceText
from wakeline_github_publisher.publishing.finding_anchors import FileVersion, Misplaced, permalink
from wakeline_github_publisher.publishing.redaction import clear_secret_quote

CODE = """\
def total(items):
    result = 0
    for item in items:
        result = item.price

        log(item)
    return result
def other():
    return result
"""
PATCH = "@@ -3,2 +3,2 @@\n     for item in items:\n-        result += item.price\n+        result = item.price"
WRONG, FIX = "        result = item.price", "        result += item.price"


def anchored(text=CODE, encoding="", **fields):
    finding = Finding(**{"path": "a.py", "body": "Wrong."} | fields)
    FileVersion(PATCH, at_base=False, source=SourceText(text, encoding)).anchor(finding)
    return finding


@pytest.mark.parametrize(
    "quote",
    [
        *(WRONG, WRONG.strip(), f"{WRONG}  \r\n", "result=item.price", f"+{WRONG}", f"-{FIX}\n+{WRONG}"),
        *(f"+4|{WRONG}", f"4\t{WRONG}", f"  4: {WRONG}", f"4 +{WRONG}", f"-4|{FIX}\n+4|{WRONG}"),
        *(f"```python\n{WRONG}\n```", f"`{WRONG.strip()}`"),
    ],
)
@pytest.mark.parametrize("line", [0, 3, 4, 400])
def test_a_quote_corrects_the_line_however_a_model_copies_it(quote, line):
    finding = anchored(line=line, quote=quote, suggestion=FIX)
    assert (finding.start_line, finding.line, finding.quote, finding.outside_diff) == (0, 4, WRONG, False)
    assert finding.suggestion == FIX


@pytest.mark.parametrize(
    ("fields", "lines"),
    [
        ({"start_line": 3, "line": 4, "quote": f"{WRONG}\n        log(item)", "suggestion": FIX}, (4, 6)),
        ({"start_line": 4, "line": 5, "quote": WRONG, "suggestion": FIX}, (4, 5)),
        ({"start_line": 1, "line": 7, "quote": WRONG}, (1, 7)),
        ({"line": 3, "quote": f"for item in items:\n{WRONG}"}, (3, 4)),
        ({"line": 2, "quote": "item.price"}, (0, 4)),
        ({"line": 9, "quote": "    return result"}, (0, 9)),
    ],
)
def test_a_range_follows_its_quote(fields, lines):
    finding = anchored(**fields)
    assert (finding.start_line, finding.line) == lines


def test_a_repeated_quote_is_corrected_only_if_one_place_is_clearly_meant():
    text = "x = 1\n" + "\n" * 30 + "x = 1\n"
    assert anchored(text, line=30, quote="x = 1").line == 32
    with pytest.raises(Misplaced, match="2 places, such as line 1, line 32"):
        anchored(text, line=20, quote="x = 1")
    assert anchored("    }\n  }\n}\n", line=1, quote="  }").line == 2


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"line": 4, "quote": "result = item.cost"}, r"not in a\.py\. At line 4 it has ' +result = item\.price'"),
        ({"line": 8, "quote": "    return result"}, "2 places, such as line 7, line 9"),
        ({"line": 4, "quote": "item.price", "suggestion": "item.cost"}, "replaces whole lines"),
        ({"line": 4, "quote": "item.price", "body": "```suggestion\nitem.cost\n```"}, "replaces whole lines"),
        ({"line": 4, "quote": f"    for item in items:\n{WRONG}", "suggestion": FIX}, "unclear what the suggestion"),
        ({"start_line": 3, "line": 4, "quote": WRONG, "suggestion": ""}, "unclear what the suggestion"),
        ({"line": 4, "quote": WRONG.strip(), "suggestion": FIX.strip()}, "lost the indentation"),
        ({"line": 4, "quote": WRONG, "suggestion": f"+4|{FIX}"}, "line numbers or diff signs"),
        ({"line": 4, "quote": f"+{WRONG}", "suggestion": f"+{FIX}"}, "line numbers or diff signs"),
        ({"line": 10}, "ends at line 9"),
        ({"line": 0}, "has no line"),
    ],
)
def test_what_cannot_be_corrected_is_refused_with_advice(fields, advice):
    with pytest.raises(Misplaced, match=advice):
        anchored(**fields)


@pytest.mark.parametrize(("encoding", "suggestion"), [("gb18030", FIX), ("", f"{FIX}  # \ufffd\ufffd")])
def test_a_suggestion_that_would_corrupt_the_file_is_not_committable(encoding, suggestion):
    finding = anchored(encoding=encoding, line=4, suggestion=suggestion)
    assert (finding.HasField("suggestion"), f"```\n{suggestion}\n```" in finding.body) == (False, True)


def test_a_quote_does_not_match_across_the_gap_between_hunks():
    version = FileVersion("@@ -1 +1 @@\n-a\n+b\n@@ -9 +9 @@\n-c\n+d", at_base=False)
    assert [version.holds(Finding(quote=quote)) for quote in ("b", "d", "b\nd")] == [True, True, False]


def test_an_excerpt_outside_the_diff_is_numbered_on_both_sides():
    version = FileVersion("@@ -1,2 +1,3 @@\n a\n-x\n+b\n+c", at_base=False, source=SourceText("a\nb\nc\nd\ne\n"))
    version.anchor(finding := Finding(line=4))
    numbered = [(line.base_line, line.head_line, line.text) for line in version.excerpt(finding).lines]
    assert numbered == [(1, 1, "a"), (0, 2, "b"), (0, 3, "c"), (3, 4, "d"), (4, 5, "e")]


def test_a_permalink_escapes_its_path_and_asks_for_the_source_of_rendered_files():
    link = permalink("https://github.com/a/b", "c0ffee", "docs/a (b)#.md", Finding(start_line=2, line=3))
    assert link == "https://github.com/a/b/blob/c0ffee/docs/a%20%28b%29%23.md?plain=1#L2-L3"


def test_a_quote_that_occurs_everywhere_in_a_large_file_is_refused_quickly():
    start = time.process_time()
    with pytest.raises(Misplaced, match="places"):
        anchored("x\n" * 200_000, quote="x\n" * 5000)
    assert time.process_time() - start < 3


def test_a_line_from_the_middle_of_a_private_key_is_kept_in_neither_the_quote_nor_the_excerpt():
    secret = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *[secret] * 25, "-----END PRIVATE KEY-----"])
    version = FileVersion("", at_base=False, source=SourceText(key))
    version.anchor(finding := Finding(line=14, quote=secret))

    clear_secret_quote(finding, excerpt := version.excerpt(finding))

    assert (finding.line, secret in f"{finding}{excerpt}") == (14, False)
