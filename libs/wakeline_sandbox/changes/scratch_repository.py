"""A throwaway repository, where all the writing that a snapshot needs is done.

It holds copies of the user's objects and never borrows them as alternates: asked to write an object that an
alternate already has, git touches the alternate's file instead.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path

from wakeline_sandbox.changes.change import ChangeError
from wakeline_sandbox.changes.credential_files import private_files
from wakeline_sandbox.changes.source_repository import Source
from wakeline_sandbox.git import Git, GitRefused

# These say what a checkout looks like on this disk. Without them, untouched files would count as changed.
# Filters are left out: they are programs, and that of Git LFS writes into the repository.
_CHECKOUT_SETTINGS = r"^core\.(autocrlf|eol|excludesfile|filemode|ignorecase|precomposeunicode|symlinks)$"
_SUBMODULE_MODE = b"160000"


class Scratch:
    def __init__(self, folder: Path, source: Source) -> None:
        self._folder = folder
        self._source = source
        self._own = Git.private(folder / "scratch.git")
        self._theirs = self._own.with_variables(GIT_OBJECT_DIRECTORY=str(source.internal_path("objects")))
        self._holder = self._theirs

    def commit_working_tree(self, top: Path, *, base: str, head: str, message: str) -> tuple[str, tuple[str, ...]]:
        """Commits what `git add --all` would stage, on top of `head`. The same files give the same commit.

        Files of credentials stay as `head` has them. Returns the commit, and the paths of those files.
        """
        self._copy_objects(self._objects_of(base, head))
        self._holder = self._own
        git = Git(top, {**self._own.variables, "GIT_WORK_TREE": str(top)})
        committed = self._own.text("rev-parse", f"{head}^{{tree}}")
        private = private_files(self._own, committed, self._stage(git))
        restored = (b"%s %s\t%s\0" % (file.old_mode, file.old_sha.encode(), file.raw_path) for file in private)
        git.run("update-index", "-z", "--index-info", stdin=b"".join(restored))
        tree, left_out = git.text("write-tree"), tuple(file.path for file in private)
        if tree == committed:
            return head, left_out
        identity = "Wakeline <wakeline@sandbox.invalid> 0 +0000"
        commit = f"tree {tree}\nparent {head}\nauthor {identity}\ncommitter {identity}\n\n{message}\n"
        return self._own.text("hash-object", "-w", "-t", "commit", "--stdin", stdin=commit.encode()), left_out

    def pack(self, base: str, head: str) -> Path:
        return self._write_pack(self._holder, self._objects_of(base, head))

    def count_changed_files(self, base: str, head: str) -> int:
        trees = f"{base}^{{tree}}", f"{head}^{{tree}}"
        return self._holder.run("diff-tree", "-r", "-z", "--find-renames", "--name-only", *trees).count(b"\0")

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
        (self._own.directory / "info").mkdir()
        for name, original in originals.items():
            if original.is_file():
                # The index keeps its time, by which git knows which entries it must not trust.
                shutil.copy2(original, self._own.directory / name)
        settings = self._source.git.ask("config", "-z", "--get-regexp", _CHECKOUT_SETTINGS) or ""
        for setting in settings.split("\0")[:-1]:
            key, has_value, value = setting.partition("\n")
            self._own.run("config", "--", key, value if has_value else "true")

    def _objects_of(self, *commits: str) -> list[bytes]:
        trees = (f"{commit}^{{tree}}" for commit in commits)
        try:
            listed = self._holder.run("rev-list", "--objects", "--no-object-names", *trees)
        except GitRefused as refusal:
            raise ChangeError(
                f"The repository lacks files of these commits, as a partial clone does: {refusal}"
            ) from None
        return [*(commit.encode() for commit in commits), *listed.split()]

    def _copy_objects(self, objects: list[bytes]) -> None:
        if objects:
            with self._write_pack(self._theirs, objects).open("rb") as pack:
                self._own.run("index-pack", "--stdin", stdin=pack)

    def _write_pack(self, holder: Git, objects: list[bytes]) -> Path:
        path = self._folder / "change.pack"
        with path.open("wb") as pack:
            holder.run("pack-objects", "--stdout", "--window=0", stdin=_lines(objects), stdout=pack)
        return path


def _lines(objects: Iterable[bytes]) -> bytes:
    return b"".join(sha + b"\n" for sha in objects)
