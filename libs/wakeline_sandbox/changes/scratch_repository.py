"""A temporary git repository that takes all of a snapshot's writes, so that the user's repository is unchanged.

Objects are copied instead of shared through git alternates, because git updates the modification time of an alternate's
file when asked to write an object that the alternate already has.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path

from wakeline_sandbox.changes.credential_detection import credential_files
from wakeline_sandbox.changes.source_repository import ChangeError, Source
from wakeline_sandbox.git import Git, GitCommandFailed

# These settings affect how files are checked out. Without them, unmodified files would count as changed. Filters are
# not copied: they run programs, and the Git LFS filter writes to the repository.
_CHECKOUT_SETTINGS = r"^core\.(autocrlf|eol|excludesfile|filemode|ignorecase|precomposeunicode|symlinks)$"
_SUBMODULE_MODE = b"160000"


class ScratchRepository:
    def __init__(self, folder: Path, source: Source) -> None:
        self._folder = folder
        self._source = source
        self._scratch_git = Git.private(folder / "scratch.git")
        self._source_git = self._scratch_git.with_variables(GIT_OBJECT_DIRECTORY=str(source.internal_path("objects")))
        self._object_git = self._source_git

    def commit_working_tree(self, top: Path, *, base: str, head: str, message: str) -> tuple[str, tuple[str, ...]]:
        """Commits what `git add --all` would stage, on top of `head`. The same files always produce the same commit.

        Credential files keep their content from `head`. Returns the commit id and the paths of those files.
        """
        self._copy_objects(self._objects_of(base, head))
        self._object_git = self._scratch_git
        git = Git(top, {**self._scratch_git.variables, "GIT_WORK_TREE": str(top)})
        committed = self._scratch_git.text("rev-parse", f"{head}^{{tree}}")
        private = credential_files(self._scratch_git, committed, self._stage(git))
        restored = (b"%s %s\t%s\0" % (file.old_mode, file.old_sha.encode(), file.raw_path) for file in private)
        git.run("update-index", "-z", "--index-info", stdin=b"".join(restored))
        tree, left_out = git.text("write-tree"), tuple(file.path for file in private)
        if tree == committed:
            return head, left_out
        identity = "Wakeline <wakeline@sandbox.invalid> 0 +0000"
        commit = f"tree {tree}\nparent {head}\nauthor {identity}\ncommitter {identity}\n\n{message}\n"
        return self._scratch_git.text("hash-object", "-w", "-t", "commit", "--stdin", stdin=commit.encode()), left_out

    def pack(self, base: str, head: str) -> Path:
        return self._write_pack(self._object_git, self._objects_of(base, head))

    def count_changed_files(self, base: str, head: str) -> int:
        trees = f"{base}^{{tree}}", f"{head}^{{tree}}"
        return self._object_git.run("diff-tree", "-r", "-z", "--find-renames", "--name-only", *trees).count(b"\0")

    def _stage(self, git: Git) -> str:
        self._copy_checkout_state()
        entries = (entry.split(b" ", 2) for entry in git.run("ls-files", "--stage", "-z").split(b"\0")[:-1])
        staged = {sha for mode, sha, _ in entries if mode != _SUBMODULE_MODE}
        answers = git.run("cat-file", "--batch-check", stdin=_lines(staged)).splitlines()
        self._copy_objects([answer.split()[0] for answer in answers if answer.endswith(b" missing")])
        for listing in (
            ("ls-files", "-z", "--others", "--exclude-standard"),
            ("diff-files", "-z", "--name-only", "--ignore-submodules=dirty"),
        ):
            git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=git.run(*listing))
        return git.text("write-tree")

    def _copy_checkout_state(self) -> None:
        index = self._source.internal_path("index")
        originals = {
            "index": index,
            "info/exclude": self._source.internal_path("info/exclude"),
            "info/attributes": self._source.internal_path("info/attributes"),
            **{shared.name: shared for shared in index.parent.glob("sharedindex.*")},
        }
        (self._scratch_git.directory / "info").mkdir()
        for name, original in originals.items():
            if original.is_file():
                # Preserve the index's modification time, which git uses to detect possibly stale entries.
                shutil.copy2(original, self._scratch_git.directory / name)
        settings = self._source.git.text_or_none("config", "-z", "--get-regexp", _CHECKOUT_SETTINGS) or ""
        for setting in settings.split("\0")[:-1]:
            key, has_value, value = setting.partition("\n")
            self._scratch_git.run("config", "--", key, value if has_value else "true")

    def _objects_of(self, *commits: str) -> list[bytes]:
        trees = (f"{commit}^{{tree}}" for commit in commits)
        try:
            listed = self._object_git.run("rev-list", "--objects", "--no-object-names", *trees)
        except GitCommandFailed as failure:
            raise ChangeError(
                f"The repository lacks files of these commits, as a partial clone does: {failure}"
            ) from None
        return [*(commit.encode() for commit in commits), *listed.split()]

    def _copy_objects(self, objects: list[bytes]) -> None:
        if objects:
            with self._write_pack(self._source_git, objects).open("rb") as pack:
                self._scratch_git.run("index-pack", "--stdin", stdin=pack)

    def _write_pack(self, git: Git, objects: list[bytes]) -> Path:
        path = self._folder / "change.pack"
        with path.open("wb") as pack:
            git.run("pack-objects", "--stdout", "--window=0", stdin=_lines(objects), stdout=pack)
        return path


def _lines(objects: Iterable[bytes]) -> bytes:
    return b"".join(sha + b"\n" for sha in objects)
