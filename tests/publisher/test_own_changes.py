"""Two versions of a pull request's diff are the same only if nothing but their line numbers differs."""

import pytest

from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile
from wakeline_github_publisher.entities.git_tree import FILE, Entry
from wakeline_github_publisher.entities.own_changes import OwnFile, Versions, changed_since, offset_of, same_patches

PATCH = "@@ -1,2 +1,2 @@ def f():\n a\n-b\n+c\n@@ -9 +9,2 @@\n d\n+e"


def diff(patch=PATCH, blob="1", path="app.py", **fields):
    fields = {"status": "modified"} | fields
    return {path: OwnFile(ChangedFile(path=path, patch=patch, patch_missing=not patch, **fields), blob)}


def test_each_hunk_moves_by_itself():
    moved = diff(PATCH.replace("-9 +9,2", "-19 +29,2"), blob="2")
    assert same_patches(diff(), moved) == ["app.py"]
    assert changed_since(diff(), moved, {"app.py"}) == []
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
    assert not same_patches(diff(), after)
    assert [file.path for file in changed_since(diff(), after, ())] == ["app.py"]


def test_a_file_without_a_patch_is_compared_by_its_content():
    assert same_patches(diff(""), diff(""))
    assert not same_patches(diff(""), diff("", blob="2"))


@pytest.mark.parametrize(
    ("patch", "additions", "is_exact"),
    [(PATCH, 2, True), (PATCH, 3, False), (PATCH + "\ufffd", 2, False), ("", 0, False)],
)
def test_a_patch_that_is_cut_or_has_lost_bytes_is_not_exact(patch, additions, is_exact):
    assert diff(patch, additions=additions, deletions=1)["app.py"].has_exact_patch == is_exact


def test_a_file_that_a_truncated_tree_omits_proves_nothing():
    entry = Entry(FILE, "1")
    assert diff(status="added")["app.py"].is_listed(Versions(None, entry))
    assert not any(
        map(diff()["app.py"].is_listed, [Versions(None, entry), Versions(entry, None), Versions(None, None)])
    )


def test_a_file_that_left_the_diff_is_listed_as_unchanged():
    listed = changed_since(diff(), diff(path="other.py"), ())
    assert [(file.path, file.status) for file in listed] == [("other.py", "modified"), ("app.py", "unchanged")]
