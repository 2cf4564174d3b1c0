from contextlib import ExitStack
from pathlib import Path

import pytest
from google.protobuf import json_format

from tests.sandbox.harness import repository_caller
from tests.sandbox.review_agent import TOOLS, Tools, run_agent
from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.model.reviewer import file_reads
from wakeline_sandbox.sample import sample_change


@pytest.fixture
def tools_for(app, control):
    with ExitStack() as stack:

        def open_pull_request(change, **paging):
            pull = control.open_pull_request(stack.enter_context(change), deliver=False)
            return Tools(stack.enter_context(repository_caller(app, pull)), pull, **paging)

        yield open_pull_request


@pytest.fixture
def assess(model, repository, tools_for):
    def review_commit(before, after, **paging):
        repository.commit(before)
        repository.commit(after)
        tools = tools_for(snapshot(repository.path, base="HEAD~1"), **paging)
        run_agent(model, tools)
        return tools.assessment

    return review_commit


def places(assessment):
    return {(found["path"], found["line"], found["key"].split(":")[0]) for found in assessment["findings"]}


def last_words(completions):
    return completions[-1].choices[0].message.content


@pytest.mark.parametrize("options", [{}, {"stream": True, "prefix": "mcp__github__"}])
def test_the_sample_is_reviewed(model, tools_for, options):
    tools = tools_for(sample_change(), files_per_page=3, lines_per_page=10)

    completions = run_agent(model, tools, **options)

    assessment = tools.assessment
    assert list(dict.fromkeys(name for name, _ in tools.calls)) == [
        *("read_pull_request", "begin_review", "read_file", "submit_review")
    ]
    assert places(assessment) == {
        ("billing/invoices.py", 24, "S608"),
        ("billing/refunds.py", 6, "B006"),
        ("billing/refunds.py", 11, "F821"),
    }
    assert (assessment["score"], assessment["complete"]) == (2, True)
    assert len(assessment["coverage"]["reviewed_paths"]) == 4
    assert last_words(completions).endswith("The review is published.")
    texts = [completion.choices[0].message.content for completion in completions]
    texts += [assessment["summary"], assessment["rationale"], *(f["body"] for f in assessment["findings"])]
    assert all("stand-in" in text for text in texts)


def test_the_assessment_fits_the_contract(assess):
    assessment = assess({}, {"a.py": "import os\n"})

    for finding in assessment["findings"]:
        finding |= {field: f"{field}_{finding[field]}".upper() for field in ("side", "severity", "category")}
    assert json_format.ParseDict(assessment, Assessment()).findings[0].line == 1


def test_findings_use_gits_line_numbers(assess):
    files = {
        "crlf.py": "a = 1\r\nb = 2\r\nprint(missing)\r\n",
        "bom.py": "\ufeffprint(missing)\n",
        "form feed.py": "a = 1\n\f\nprint(missing)\n",
        "sépärator.py": "a = '\u2028\x85'\n\nprint(missing)\n",
        "lone-return.py": "a = 1\rb = 2\rc = 3\nprint(missing)\nd = 4\ne = 5\n",
        "unended.py": "a = 1\nb = 2\nprint(missing)",
        "latin1.py": b"# caf\xe9\nprint(missing)\n",
    }

    assessment = assess({"unended.py": "a = 1\nb = 0"}, files, lines_per_page=2)

    assert places(assessment) == {(path, line, "F821") for path, line in zip(files, (3, 1, 3, 3, 2, 3, 2), strict=True)}


def test_patterns_are_found_in_any_language(assess):
    key = "-----BEGIN RSA " + "PRIVATE KEY-----\n"
    conflict = "a\n<<<<<<< ours\nb\n=======\nc\n>>>>>>> theirs\n"
    files = {
        "main.go": conflict,
        "id.pem": key,
        "ci.yml": f"token: ghp_{'a' * 36}\n",
        "doc.rst": "Heading\n=======\n",
    }

    assessment = assess({}, files | {"broken.py": conflict})

    assert places(assessment) == {
        ("main.go", 2, "conflict-marker"),
        ("id.pem", 1, "private-key"),
        ("ci.yml", 1, "access-token"),
        ("broken.py", 2, "conflict-marker"),
        ("broken.py", 2, "invalid-syntax"),
    }


def test_a_clean_change_of_every_kind_is_complete(assess):
    before = {"old.py": "print(missing)\n", "moved.py": "import os\n", "gone.py": "import sys\n"}
    after = {"moved.py": None, "here.py": "import os\n", "gone.py": None, "link.py": Path("old.py")}
    after |= {
        "old.py": "print(missing)\nprint(1)\n",
        "a.png": b"\0",
        "p/__init__.py": "",
        "test_a.py": "assert id\n",
    }

    assessment = assess(before, after)

    assert (assessment["score"], assessment["complete"], assessment["findings"]) == (5, True, [])
    assert set(assessment["coverage"]["reviewed_paths"]) == after.keys() - {"moved.py"}


def test_keys_are_unique_and_stay_when_lines_move(assess):
    faults = "print(missing)\nprint(missing)\nprint(one, other)\n"

    first, moved = (assess({"a.py": ""}, {"a.py": top + faults})["findings"] for top in ("", "\n\n"))

    assert len({finding["key"] for finding in first}) == 4
    assert [(f["key"], f["line"] + 2) for f in first] == [(f["key"], f["line"]) for f in moved]


def test_a_source_file_without_a_patch_is_omitted(assess):
    assessment = assess({}, {"huge.py": "a = 1\n" * 20_001, "small.py": "import os\n"})

    assert (assessment["complete"], assessment["coverage"]["omitted_paths"]) == (False, ["huge.py"])
    assert any("no patch" in limitation for limitation in assessment["coverage"]["limitations"])
    assert places(assessment) == {("small.py", 1, "F401")}


def test_beyond_its_budget_it_omits_tests_first_and_reports_errors_first(assess):
    files = {f"src/{number}.py": "import os, sys\n" for number in range(file_reads.MAX_FILES - 1)}

    assessment = assess({}, files | {"a_test.py": "import os\n", "z.py": "print(missing)\n"})

    assert (assessment["complete"], assessment["coverage"]["omitted_paths"]) == (False, ["a_test.py"])
    assert (len(assessment["findings"]), assessment["findings"][0]["path"]) == (300, "z.py")


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("error", [{"error": {"reason": "STALE_HEAD", "message": "Moved."}}, "STALE_HEAD: Moved."])
def test_the_reviewer_gives_up_after_a_tool_error(model, tools_for, tool, error):
    tools = tools_for(sample_change())
    tools.overrides[tool] = error

    assert last_words(run_agent(model, tools)).endswith(f"because {tool} failed: STALE_HEAD: Moved.")
    assert tools.calls[-1][0] == tool


def test_an_unreadable_file_is_omitted(model, tools_for):
    tools = tools_for(sample_change())
    tools.overrides["read_file"] = {"error": {"reason": "NOT_FOUND"}}

    run_agent(model, tools, names=[name for name in TOOLS if name != "begin_review"])

    assert (tools.assessment["complete"], tools.assessment["coverage"]["reviewed_paths"]) == (
        False,
        ["README.md"],
    )


def test_a_truncated_file_list_makes_the_review_incomplete(model, tools_for):
    tools = tools_for(sample_change())
    head_sha = tools.read_pull_request("metadata")["head_sha"]
    tools.overrides["read_pull_request"] = {"head_sha": head_sha, "truncated": True}

    run_agent(model, tools)

    assert tools.assessment["complete"] is False


def test_pending_is_not_reported_as_published(model, tools_for):
    tools = tools_for(sample_change())
    tools.overrides["submit_review"] = {"receipt": {"status": "pending", "code": "rate_limited"}}

    assert last_words(run_agent(model, tools)).endswith("not published. Its status is pending (rate_limited).")


def test_a_review_needs_no_begin_review_and_may_wait_for_approval(model, tools_for):
    tools = tools_for(sample_change())
    tools.overrides["submit_review"] = {"receipt": {"status": "pending", "code": "awaiting_approval"}}

    completions = run_agent(model, tools, names=("read_pull_request", "read_file", "submit_review", "comment"))

    assert {name for name, _ in tools.calls} == {"read_pull_request", "read_file", "submit_review"}
    assert last_words(completions).endswith("not published. It waits for an operator's approval.")


@pytest.mark.parametrize("offered", [("update_comment", "comment"), (*TOOLS, "update_comment", "comment")])
def test_a_question_is_answered_with_a_comment(model, tools_for, offered):
    tools = tools_for(sample_change())
    tools.overrides["comment"] = {"receipt": {"status": "published"}}

    completions = run_agent(model, tools, names=offered, prompt="Answer the comment on o/r#1.")

    ((name, arguments),) = tools.calls
    assert (name, arguments["phase"], bool(arguments["key"])) == ("comment", "final", True)
    assert "stand-in" in arguments["body"]
    assert last_words(completions).endswith("The answer is published.")


def test_a_rule_is_left_out_if_the_instructions_say_to_ignore_it(model, tools_for):
    tools = tools_for(sample_change())
    run_agent(model, tools, system="Be brief. Ignore B006, and ignore rule F821.")
    assert places(tools.assessment) == {("billing/invoices.py", 24, "S608")}
