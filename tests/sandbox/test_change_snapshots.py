import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.git_repositories import Repository
from wakeline_sandbox.changes import ChangeError, snapshot


@pytest.fixture
def topic(repository):
    """A repository on branch `topic`, which changes one file. `main` has advanced since the branch point."""
    repository.commit({"a.txt": "a\n", "src/b.txt": "b\n", ".gitignore": "*.log\n"})
    repository.git("branch", "topic")
    repository.commit({"later.txt": "later\n"})
    repository.git("switch", "topic")
    repository.commit({"a.txt": "changed\n"}, "Change a\n\nWith a body.")
    return repository


def describe(path, **options):
    with snapshot(path, **options) as change:
        return change.base_sha, change.head_sha, change.changed_files


def files_at_head(tmp_path, path, **options):
    """Returns the head's files after unpacking the snapshot into an empty repository, proving it is self-contained."""
    receiver = Repository(tmp_path / "receiver")
    with snapshot(path, **options) as change:
        shutil.copy(change.pack, receiver.path / ".git/objects/pack/change.pack")
    receiver.git("index-pack", ".git/objects/pack/change.pack")
    names = receiver.git("ls-tree", "-r", "-z", "--name-only", change.head_sha).split("\0")[:-1]
    return {name: receiver.git("cat-file", "blob", f"{change.head_sha}:{name}") for name in names}


def age_and_fingerprint(folder):
    for path in folder.rglob("*"):
        os.utime(path, (1_600_000_000, 1_600_000_000), follow_symlinks=False)
    return fingerprint(folder)


def fingerprint(folder):
    return {p: (p.lstat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


@pytest.mark.parametrize("base", [None, "main"])
def test_the_base_is_the_merge_base(topic, base):
    with snapshot(topic.path, base=base) as change:
        assert change.base_sha == topic.git("rev-parse", "main~1")
        assert change.head_sha == topic.git("rev-parse", "topic")
        assert (change.repository, change.title) == ("project", "Change a")
        assert (change.base_ref, change.head_ref, change.changed_files) == ("main", "topic", 1)
    assert not change.pack.exists()


def test_the_remotes_default_branch_comes_first(topic):
    topic.git("update-ref", "refs/remotes/origin/release", "topic")
    topic.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/release")
    topic.commit({"c.txt": "c\n"})

    with snapshot(topic.path) as change:
        assert (change.base_ref, change.base_sha) == ("release", topic.git("rev-parse", "HEAD~1"))


def test_the_pack_holds_no_history(repository):
    for number in range(4):
        repository.commit({"a.txt": f"{number}\n"})

    with snapshot(repository.path, base="HEAD~1") as change:
        objects = int.from_bytes(change.pack.read_bytes()[8:12])

    assert objects == 6  # A commit, a tree and a file, twice.


def test_every_kind_of_checkout_gives_the_same_change(topic, tmp_path):
    expected = describe(topic.path)
    topic.git("clone", "--bare", ".", str(tmp_path / "bäre: copy.git"))
    topic.git("worktree", "add", "--detach", str(tmp_path / "linked"))

    for path in ("project/src", "project/a.txt", "project/.git", "bäre: copy.git", "linked"):
        assert describe(tmp_path / path) == expected, path
    with snapshot(tmp_path / "bäre: copy.git") as bare, snapshot(tmp_path / "linked") as linked:
        assert (bare.repository, linked.repository) == ("b-re-copy", "project")


def test_a_shallow_clone_needs_a_base_only_if_the_history_is_cut(topic, tmp_path):
    topic.git("clone", "--depth=1", "--no-single-branch", topic.path.as_uri(), str(tmp_path / "shallow"))
    Repository(tmp_path / "shallow").git("remote", "set-head", "origin", "main")

    with pytest.raises(ChangeError, match="shares no history"):
        describe(tmp_path / "shallow")
    assert describe(tmp_path / "shallow", base="origin/main") == (
        *topic.git("rev-parse", "main", "topic").split(),
        2,
    )


def test_a_partial_clone_is_not_filled_in(topic, tmp_path):
    topic.git("config", "uploadpack.allowFilter", "true")
    topic.git("clone", "--filter=blob:none", topic.path.as_uri(), str(tmp_path / "partial"))
    before = age_and_fingerprint(tmp_path / "partial")

    with pytest.raises(ChangeError, match="partial clone"):
        describe(tmp_path / "partial", base="HEAD~1")
    assert fingerprint(tmp_path / "partial") == before


def test_the_working_tree_is_what_git_would_add(topic, tmp_path):
    topic.write({"staged.txt": "staged\n", "forced.log": "forced\n", ".git/info/exclude": "private.txt\n"})
    topic.git("add", "--force", "staged.txt", "forced.log")
    topic.write({"src/b.txt": "unstaged\n", "né w.txt": "untracked\n", "debug.log": "", "private.txt": ""})
    topic.write({"a.txt": None, "a.txt/now-a-folder": "inside\n"})
    Repository(topic.path / "nested")

    assert files_at_head(tmp_path, topic.path / "src", working_tree=True) == {
        ".gitignore": "*.log",
        "a.txt/now-a-folder": "inside",
        "forced.log": "forced",
        "né w.txt": "untracked",
        "src/b.txt": "unstaged",
        "staged.txt": "staged",
    }


PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{'MIIEvQIB' * 8}\n{'AQEFAASC' * 8}\n-----END PRIVATE KEY-----\n"


def test_uncommitted_credentials_are_left_out_and_named(topic, tmp_path):
    topic.commit({"prod.env": "PASSWORD=\n", "fixture.py": PRIVATE_KEY, "server.pem": PRIVATE_KEY})
    private = {
        ".env": "PASSWORD=hunter2\n",
        ".env~": "PASSWORD=hunter2\n",
        "api.env.local": "PASSWORD=hunter2\n",
        "api/.ENV.local": "PASSWORD=hunter2\n",
        "prod.env": "PASSWORD=hunter2\n",
        "deploy key": PRIVATE_KEY,
        "server.pem": PRIVATE_KEY.replace("AQEF", "ZZZZ"),
        "account.json": json.dumps({"private_key": PRIVATE_KEY}),
        "old.txt": PRIVATE_KEY.replace("\n", "\nProc-Type: 4,ENCRYPTED\n\n", 1),
        "store.p12": b"\0\1",
        "home/.kube/config": "token: hunter2\n",
    }
    ordinary = {
        ".env.example": "PASSWORD=",
        "env.py": 'HEADER = "-----BEGIN PRIVATE KEY-----"',
        "certificate.pem": PRIVATE_KEY.replace("PRIVATE KEY", "CERTIFICATE").strip(),
        "fixture.py": f"{PRIVATE_KEY}# The PRIVATE KEY of the tests",
    }
    topic.write(private | ordinary)
    topic.git("add", ".env")

    with snapshot(topic.path, working_tree=True) as change:
        assert change.left_out == tuple(sorted(private))
    files = files_at_head(tmp_path, topic.path, working_tree=True)
    assert {name: files[name] for name in files.keys() & private} == {
        "prod.env": "PASSWORD=",
        "server.pem": PRIVATE_KEY.strip(),
    }
    assert {name: files[name] for name in ordinary} == ordinary


def test_a_change_of_credentials_alone_is_nothing_to_review(topic):
    topic.write({".env": "PASSWORD=hunter2\n"})
    assert "left out: '.env'" in refusal(topic.path, base="HEAD", working_tree=True)


def test_the_working_tree_may_be_in_the_middle_of_a_merge(topic, tmp_path):
    topic.git("switch", "main")
    topic.commit({"a.txt": "otherwise\n"})
    topic.git("merge", "topic", check=False)

    assert files_at_head(tmp_path, topic.path, working_tree=True)["a.txt"].startswith("<<<<<<< HEAD")


def test_files_outside_a_sparse_checkout_are_not_deletions(topic, tmp_path):
    topic.git("sparse-checkout", "set", "--sparse-index", "elsewhere")
    topic.write({"new.txt": "new\n"})

    assert not (topic.path / "src").exists()
    assert {"src/b.txt", "new.txt"} <= files_at_head(tmp_path, topic.path, working_tree=True).keys()


def test_line_endings_that_git_converts_are_not_changes(topic):
    topic.git("config", "core.autocrlf", "true")
    topic.write({"src/b.txt": "b\r\n"})

    assert describe(topic.path, working_tree=True) == describe(topic.path)


@pytest.mark.parametrize("packed", [False, True])
def test_the_repository_is_never_touched(topic, packed):
    topic.git("update-index", "--split-index")
    if packed:
        topic.git("gc")
    topic.write({"copy-of-a-stored-file.txt": "later\n", "src/b.txt": "edited\n"})
    before = age_and_fingerprint(topic.path)

    assert describe(topic.path, working_tree=True)[2] == 3
    assert describe(topic.path)[2] == 1
    assert fingerprint(topic.path) == before


def test_configuration_and_variables_change_nothing(topic, tmp_path, monkeypatch):
    topic.write({"ü.txt": "new\n", ".gitattributes": "* diff=custom filter=custom\n"})
    expected = describe(topic.path, working_tree=True)
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\nexit 1\n")
    program.chmod(0o755)
    settings = dict.fromkeys(("diff.custom.textconv", "filter.custom.clean", "core.fsmonitor"), str(program))
    settings |= {"commit.gpgSign": "true", "gpg.program": str(program), "user.useConfigOnly": "true"}
    for name, value in settings.items():
        topic.git("config", name, value)
        topic.git("config", "--file", str(tmp_path / ".gitconfig"), name, value)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_WORK_TREE"):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))

    assert describe(topic.path, working_tree=True) == expected
    assert not (tmp_path / "ran").exists()


def refusal(path, **options):
    with pytest.raises(ChangeError) as raised:
        describe(path, **options)
    assert "\n" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("revision", ["nowhere", "", "--all", "-h", "^main", "main..topic", "HEAD:a.txt", "a\nb"])
def test_an_unknown_revision_is_named(topic, revision):
    assert f"no commit named {revision!r}" in refusal(topic.path, base=revision)
    assert f"no commit named {revision!r}" in refusal(topic.path, head=revision)


def test_a_path_with_nothing_to_review_gets_an_error_with_the_reason(tmp_path, repository):
    assert "does not exist" in refusal(tmp_path / "absent")
    assert "not in a git repository" in refusal(tmp_path)
    assert "no commits" in refusal(repository.path)
    repository.commit({"a.txt": "a\n"})
    assert "--base HEAD~1" in refusal(repository.path)
    assert "--working-tree" in refusal(repository.path)
    assert "--working-tree" not in refusal(repository.path, working_tree=True)
    assert "Give one of them" in refusal(repository.path, head="main", working_tree=True)
    assert "no working tree" in refusal(repository.path / ".git", working_tree=True)
    repository.git("branch", "--move", "unusual")
    assert "no default branch" in refusal(repository.path)


def test_commit_ids_that_github_lacks_are_refused(tmp_path):
    subprocess.run(["git", "init", "--quiet", "--object-format=sha256", tmp_path], check=True)

    assert "only sha1" in refusal(tmp_path)


def test_missing_git_is_named(topic, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(topic.path, "src")))

    assert "git is not installed" in refusal(topic.path)
