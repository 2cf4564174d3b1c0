"""Findings are anchored to the right lines, also with unusual patches and very large pull requests."""

import pytest

import wakeline
from tests.support.external_agent_run import TWENTY_FINDINGS, OutsideRun
from tests.support.git_repositories import Repository
from wakeline.publisher.v1 import assessment_pb2
from wakeline.publisher.v1 import service_pb2 as pb


@pytest.fixture
def run_on(tenant, tmp_path):
    def run_on(before, after):
        repository = Repository(tmp_path / "changed")
        repository.commit(before)
        repository.branch("change")
        repository.commit(after)
        return OutsideRun.on(tenant, repository)

    return run_on


def test_only_the_finding_whose_anchor_github_refuses_moves_to_the_summary(tenant, repository):
    run = OutsideRun.on(tenant, repository)
    run.sandbox.refuse_anchor(run.pull, "app.txt", 50)

    run.publish(*TWENTY_FINDINGS)

    published, inline = run.published(), run.inline()
    (summary,) = published.comments
    assert [review.state for review in published.reviews] == ["COMMENTED"]
    assert len(inline) == 19
    for finding in TWENTY_FINDINGS:
        lines = [comment.line for comment in inline if finding["body"] in comment.body]
        expected = ([], True) if finding["line"] == 50 else ([finding["line"]], False)
        assert (lines, finding["body"] in summary.body.partition("not inline")[2]) == expected


def test_a_finding_outside_the_diff_is_refused_with_advice_if_files_cannot_be_read(tenant, repository):
    run = OutsideRun.on(tenant, repository, tools={"read_file": "TOOL_RULE_DENY"})

    for finding, hint in (
        ({"line": 1}, r"\b7\D{1,4}13\b"),
        ({"line": 44}, r"\b47\D{1,4}53\b"),
        ({"start_line": 10, "line": 20}, r"\b7\D{1,4}13\b"),
        ({"path": "docs/unchanged.txt", "line": 1}, r"docs/unchanged\.txt"),
    ):
        with pytest.raises(wakeline.InvalidArgument, match=hint) as refusal:
            run.submit({"key": "fine"}, {"key": "misplaced"} | finding)
        assert "misplaced" in str(refusal.value)
    assert (run.published().reviews, run.published().comments) == ([], [])
    run.publish({"key": "fine"})


def assert_last_line(run, last):
    """Asserts that a finding is accepted on line `last`, and refused on the line after it."""
    with pytest.raises(wakeline.InvalidArgument):
        run.submit({"line": last + 1})
    run.publish({"line": last}, {"key": "before", "line": 3, "side": assessment_pb2.SIDE_BASE})
    assert {(comment.side, comment.line) for comment in run.inline()} == {("RIGHT", last), ("LEFT", 3)}


def test_anchors_are_right_in_a_file_without_a_final_newline(run_on):
    run = run_on({"app.txt": "a\nb\nc"}, {"app.txt": "a\nb\nthree\nfour\n"})

    assert "-c\n\\ No newline at end of file\n+three" in run.files()[0].files[0].patch
    with pytest.raises(wakeline.InvalidArgument):
        run.submit({"line": 4, "side": assessment_pb2.SIDE_BASE})
    assert_last_line(run, 4)


def test_only_a_line_feed_counts_as_a_line_break(run_on):
    text = "a\nb\nform\f+feed\nline\u2028+separator\ncarriage\r+return\nlast\n"
    run = run_on({"app.txt": "a\nb\nc\n"}, {"app.txt": text})

    whole, last = (run.tools.ReadFile(pb.ReadFileRequest(path="app.txt", start_line=line)) for line in (1, 6))
    assert (whole.content, whole.total_lines, last.content) == (text, 6, "last\n")
    assert_last_line(run, 6)


def test_a_changed_file_without_a_patch_can_still_be_read(run_on):
    run = run_on({"app.txt": "old\n"}, {"app.txt": "new\n", "huge.txt": "row\n" * 21_000, "logo.png": b"\x89PNG\0"})

    missing = {file.path: file.patch_missing for page in run.files() for file in page.files}
    assert missing == {"app.txt": False, "huge.txt": True, "logo.png": True}
    huge, logo = (run.tools.ReadFile(pb.ReadFileRequest(path=path)) for path in ("huge.txt", "logo.png"))
    assert (huge.content[:8], huge.total_lines, logo.binary) == ("row\nrow\n", 21_000, True)
    run.publish({"line": 1}, paths=list(missing))
    assert [comment.path for comment in run.inline()] == ["app.txt"]


def many_files(count):
    return {f"many/{number:04}.txt": f"{number}\n" for number in range(count)}


def test_350_files_are_reviewed_in_full(run_on):
    run = run_on({}, many_files(350))

    pages = run.files()
    paths = [file.path for page in pages for file in page.files]
    assert (paths, any(page.truncated for page in pages)) == (list(many_files(350)), False)
    with pytest.raises(wakeline.InvalidArgument):
        run.submit(paths=paths[:300], score=5)
    assert run.publish({"path": paths[-1], "line": 1}, paths=paths, score=5).conclusion == "success"
    assert [comment.path for comment in run.inline()] == paths[-1:]


def test_3001_files_can_only_be_incomplete(run_on):
    run = run_on({}, many_files(3001))

    pages = run.files()
    paths = [file.path for page in pages for file in page.files]
    assert (len(paths), pages[-1].truncated) == (3000, True)
    for claimed in (paths, list(many_files(3001))):
        with pytest.raises(wakeline.InvalidArgument):
            run.submit(paths=claimed, score=5)
    run.publish(paths=paths, score=5, complete=False)
    assert [(check.conclusion, check.title) for check in run.published().checks] == [
        ("action_required", "Incomplete review")
    ]
