import base64
import os
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.sandbox.harness import RAW, every_page, repository_caller
from tests.support.check_github_openapi import check_exchange
from tests.support.git_repositories import Repository
from wakeline_sandbox.changes import snapshot

ODD_PATHS = ["dökumente/日本語.md", 'a "b" #1?%41.txt', "line\nfeed.txt", "tab\t.txt", "-dash", ":(top)*"]
PROSE = "".join(f"sentence {number}\n" for number in range(20))
LARGE = "a line of a very large file\n" * 40_000


@pytest.fixture(scope="module")
def varied(standalone_sandbox, app, tmp_path_factory):
    repository = Repository(tmp_path_factory.mktemp("varied"))
    repository.commit(
        {"moved.txt": PROSE, "edited.txt": PROSE.upper(), "gone.txt": "gone\n", "becomes-link": "text\n"}
        | {"script.sh": "true\n", "unended.txt": "one\ntwo"}
    )
    repository.branch("feature/varied")
    Repository(repository.path / "vendor").commit({"library.txt": "library\n"})
    (repository.path / "script.sh").chmod(0o755)
    repository.commit(
        {
            "moved.txt": None,
            "new/home.txt": PROSE,
            "edited.txt": None,
            "renamed.txt": PROSE.upper() + "MORE\n",
        }
        | {"gone.txt": None, "becomes-link": Path("new/home.txt"), "dangling": Path("../outside")}
        | {"image.png": b"\x89PNG\0\xff", "large.txt": LARGE, "empty.txt": "", "unended.txt": "one\n2"}
        | {"tricky.patch": "diff --git a/x b/x\n@@ -1 +1 @@\n\f\u2028\r+\n", "latin1.txt": b"caf\xe9\n"}
        | {".gitmodules": '[submodule "v"]\npath = vendor\nurl = https://example.invalid/v.git\n'}
        | {path: f"{index}\n" for index, path in enumerate(ODD_PATHS)}
    )
    with snapshot(repository.path) as change:
        pull = standalone_sandbox.control.open_pull_request(change, deliver=False)
    with repository_caller(app, pull) as github:
        yield github, change, pull


@pytest.fixture(scope="module")
def files(varied):
    return {file["filename"]: file for file in every_page(varied[0], "/pulls/1/files")}


@pytest.mark.parametrize(
    ("path", "status", "additions", "deletions", "patch"),
    [
        ("gone.txt", "removed", 0, 1, "@@ -1 +0,0 @@\n-gone"),
        ("new/home.txt", "renamed", 0, 0, None),
        ("image.png", "added", 0, 0, None),
        ("empty.txt", "added", 0, 0, None),
        ("script.sh", "modified", 0, 0, None),
        ("large.txt", "added", 40_000, 0, None),
        ("latin1.txt", "added", 1, 0, "@@ -0,0 +1 @@\n+caf\ufffd"),
        ("tricky.patch", "added", 3, 0, "@@ -0,0 +1,3 @@\n+diff --git a/x b/x\n+@@ -1 +1 @@\n+\f\u2028\r+"),
        *((path, "added", 1, 0, f"@@ -0,0 +1 @@\n+{index}") for index, path in enumerate(ODD_PATHS)),
    ],
)
def test_a_changed_file_is_listed_with_its_patch(files, path, status, additions, deletions, patch):
    file = files[path]

    assert (file["status"], file["additions"], file["deletions"]) == (status, additions, deletions)
    assert file.get("patch") == patch


def test_renames_changes_of_type_and_submodules(files, varied):
    assert files["renamed.txt"]["previous_filename"] == "edited.txt"
    assert files["renamed.txt"]["patch"].endswith(" SENTENCE 19\n+MORE")
    assert files["becomes-link"]["status"] == "changed"
    assert "-text\n@@ -0,0 +1 @@\n+new/home.txt" in files["becomes-link"]["patch"]
    assert files["vendor"]["patch"].endswith(f"+Subproject commit {files['vendor']['sha']}")
    assert len(files) == varied[1].changed_files == varied[0].get("/pulls/1").json()["changed_files"]


def test_contents_are_served_for_every_entry_type(varied, control):
    github, change, pull = varied

    def get(path, ref=change.head_sha, headers=None):
        return github.get(f"/contents/{quote(path)}", params={"ref": ref}, headers=headers)

    assert [get(path, headers=RAW).text for path in ODD_PATHS] == [f"{n}\n" for n in range(len(ODD_PATHS))]
    assert base64.b64decode(get("image.png").json()["content"]) == b"\x89PNG\0\xff"
    assert (get("large.txt").json()["content"], get("large.txt", headers=RAW).text) == ("", LARGE)
    assert [entry["path"] for entry in get("new", headers=RAW).json()] == ["new/home.txt"]
    assert {entry["type"] for entry in get("").json()} == {"file", "dir", "symlink", "submodule"}
    assert get("becomes-link", headers=RAW).text == PROSE
    assert get("dangling", headers=RAW).json()["target"] == "../outside"
    assert get("vendor").json()["submodule_git_url"] == "https://example.invalid/v.git"
    assert get("gone.txt", ref="main", headers=RAW).text == "gone\n"
    assert get("gone.txt").status_code == get("empty.txt", ref="0" * 40).status_code == 404
    for row in control.requests(pull=pull):
        check_exchange(row)


def test_a_comparison_gives_the_merge_base(varied):
    github, change, _ = varied

    for span in (f"{change.base_sha}...{change.head_sha}", "main...feature/varied"):
        assert github.get(f"/compare/{span}").json()["merge_base_commit"]["sha"] == change.base_sha
    assert github.get(f"/compare/{'0' * 40}...{change.head_sha}").status_code == 404


def test_a_path_that_is_not_utf8_can_be_read_by_its_listed_name(app, control, repository):
    repository.commit()
    blob = repository.git("hash-object", "-w", os.devnull)
    repository.git("update-index", "--add", "--cacheinfo", "100644", blob, b"caf\xe9")
    repository.git("commit", "--message", "Add a file")
    with snapshot(repository.path, base="HEAD~1") as change:
        pull = control.open_pull_request(change, deliver=False)

    with repository_caller(app, pull) as github:
        [file] = github.get(f"/pulls/{pull.number}/files").json()
        assert github.get(file["contents_url"]).json()["path"] == file["filename"] == "caf\ufffd"


def test_the_listing_stops_at_3000_files(app, control, repository):
    repository.commit()
    repository.commit({f"{number:04}.txt": "same\n" for number in range(3001)})
    with snapshot(repository.path, base="HEAD~1") as change:
        pull = control.open_pull_request(change, deliver=False)

    with repository_caller(app, pull) as github:
        path = f"/pulls/{pull.number}"
        assert github.get(path).json()["changed_files"] == 3001
        assert len({file["filename"] for file in every_page(github, f"{path}/files")}) == 3000
        assert len(github.get(f"{path}/files").json()) == 30
        assert len(github.get(f"{path}/files", params={"per_page": 1000}).json()) == 100
