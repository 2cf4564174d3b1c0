"""`make review-eval`, on a small history of its own and the stand-in model."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.git_repositories import Repository
from tools.review_eval.cases import Case, read_cases
from tools.review_eval.repositories import find_commit
from tools.review_eval.scoring import findings_of
from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline_cli.errors import CliError

ROOT = Path(__file__).parents[2]
CASE = {"repository": "shop", "commit": "HEAD", "path": "café.py", "lines": [10, 12]}


@pytest.fixture
def shop(tmp_path):
    repository = Repository(tmp_path / "clones" / "acme" / "shop")
    repository.commit({"kept.py": "a = 1\n"})
    repository.commit({"tax.py": "print(rate)\n" + "b = 1\n" * 10 + "print(other)\n", "silent.py": "total = 1 - 1\n"})
    repository.commit({"clean.py": "c = 1\n"})
    return repository


def test_each_commit_is_reviewed_once_and_its_faults_are_found_or_missed(platform, shop, tmp_path):
    cases = [
        {"repository": "acme/shop", "commit": "HEAD~1", "path": "tax.py", "lines": [1, 1], "fault": "No rate"},
        {"repository": "clones/acme/shop", "commit": "HEAD~1", "path": "silent.py", "lines": [1, 1], "fault": "Zero"},
        {"repository": "acme/shop", "commit": "HEAD"},
    ]
    (tmp_path / "cases.json").write_text(json.dumps(cases))

    def evaluate(*flags):
        command = (
            sys.executable,
            "-m",
            "tools.review_eval",
            tmp_path / "cases.json",
            "--repositories",
            tmp_path / "clones",
        )
        return subprocess.run(
            [*command, *flags], cwd=ROOT, env=platform.env, capture_output=True, text=True, check=True
        )

    results = json.loads(evaluate("--json").stdout)

    totals, (faulty, clean) = results["totals"], results["commits"]
    assert (totals["faults"], totals["found"], totals["other_findings"], totals["not_reviewed"]) == (2, 1, 1, 0)
    assert [[finding["line"] for finding in case["findings"]] for case in faulty["cases"]] == [[1], []]
    assert [finding["line"] for finding in faulty["others"]] == [12]
    run = json.loads(platform.cli("runs", "show", clean["run_id"], "--json", check=True).stdout)
    assert (clean["model_calls"], clean["input_tokens"]) == (run["model_calls"], int(run["usage"]["input"]["value"]))
    assert 0 < clean["first_request_tokens"] <= clean["input_tokens"]
    assert float(totals["cost"]["amount"]) == pytest.approx(
        float(run["cost"]["amount"]) + float(faulty["cost"]["amount"])
    )
    printed = evaluate().stdout
    assert all(text in printed for text in ("Found: No rate", "Missed: Zero", "1 of 2", "(simulated)"))


@pytest.mark.parametrize(
    ("place", "is_found"),
    [
        ({"path": "café.py", "line": 7}, True),
        ({"path": "café.py", "line": 6}, False),
        ({"path": "café.py", "start_line": 15, "line": 40}, True),
        ({"path": "café.py", "start_line": 16, "line": 40}, False),
        ({"path": "other.py", "line": 11}, False),
        ({"path": "caller.py", "line": 500}, True),
        ({"path": "café.py", "line": 30, "body": "This applies `rate` twice."}, True),
        ({"path": "café.py", "line": 30, "body": "Nobody would guess what `rate` means."}, False),
    ],
)
def test_a_finding_counts_near_the_fault_or_in_the_file_where_it_shows(place, is_found):
    assert (
        bool(
            findings_of(
                Case(**CASE, seen_in="caller.py", fault="`rate` is applied twice."), [Finding(key="a", **place)]
            )
        )
        is is_found
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_cases_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    file = tmp_path / "cases.json"
    file.write_text(json.dumps([CASE], indent=2, ensure_ascii=False), encoding, newline="\r\n")
    assert read_cases(file) == [Case(**CASE)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "has no cases"),
        ('[\n{"repository": "shop",}]', "line 2: this is not JSON"),
        (json.dumps([CASE, CASE | {"line": 3}]), "Case 2, line: Extra inputs"),
        (json.dumps([CASE | {"lines": None}]), "Case 1: give both path and lines"),
        (json.dumps([CASE | {"lines": [3, 1]}]), "Case 1: lines must be the first line and then the last"),
    ],
)
def test_a_bad_cases_file_is_refused_by_its_cause(tmp_path, text, cause):
    (tmp_path / "cases.json").write_text(text)
    with pytest.raises(CliError, match=cause):
        read_cases(tmp_path / "cases.json")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"commit": "abc1234"}, "no commit named 'abc1234'"),
        ({}, "no file 'café.py'"),
        ({"repository": "x"}, "not exist"),
    ],
)
def test_a_case_that_could_never_be_found_is_refused_before_any_review(shop, change, cause):
    with pytest.raises(CliError, match=cause):
        find_commit(Case(**CASE | change), shop.path.parent, shop.path.parent)
