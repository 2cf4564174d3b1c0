"""Two versions of a pull request's diff are the same only if nothing but their line numbers differs."""

import pytest

from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile
from wakeline_github_publisher.entities.own_changes import OwnFile, changed_since, is_unchanged, offset_of

PATCH = "@@ -1,2 +1,2 @@ def f():\n a\n-b\n+c\n@@ -9 +9,2 @@\n d\n+e"


def diff(patch=PATCH, blob="1", path="app.py", **fields):
    fields = {"status": "modified"} | fields
    return {path: OwnFile(ChangedFile(path=path, patch=patch, patch_missing=not patch, **fields), blob)}


def test_each_hunk_moves_by_itself():
    moved = diff(PATCH.replace("-9 +9,2", "-19 +29,2"), blob="2")
    assert is_unchanged(diff(), moved)
    assert changed_since(diff(), moved) == []
    offsets = [offset_of(Finding(path="app.py", line=line), diff(), moved) for line in (2, 10, 5)]
    assert offsets == [(0, 0), (10, 20), None]
    assert offset_of(Finding(path="other.py", line=2), diff(), moved) is None


@pytest.mark.parametrize(
    "after",
    [
        diff(PATCH.replace("+c", "+ c")),
        diff(PATCH.replace("+c", "+c\r")),
        diff(PATCH.replace("def f", "def g")),
        diff(PATCH.replace(" a", " z")),
        diff(PATCH + "\n\\ No newline at end of file"),
        diff(PATCH.partition("\n@@")[0]),
        diff(previous_path="old.py", status="renamed"),
        diff(""),
    ],
)
def test_any_other_difference_is_a_change(after):
    assert not is_unchanged(diff(), after)
    assert [file.path for file in changed_since(diff(), after)] == ["app.py"]


def test_a_file_without_a_patch_is_compared_by_its_content():
    assert is_unchanged(diff(""), diff(""))
    assert not is_unchanged(diff(""), diff("", blob="2"))


def test_a_file_that_left_the_diff_is_listed_as_unchanged():
    listed = changed_since(diff(), diff(path="other.py"))
    assert [(file.path, file.status) for file in listed] == [("other.py", "modified"), ("app.py", "unchanged")]
