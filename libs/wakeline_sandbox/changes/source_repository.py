"""Read-only queries on the user's git repository. No command here writes to it or opens its index."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wakeline_sandbox.git import Git, GitCommandFailed

_USUAL_DEFAULT_BRANCHES = ("main", "master")


class ChangeError(Exception):
    """A local change cannot be packaged for review. The message is one line, written for the user."""


@dataclass(frozen=True)
class Revision:
    sha: str
    name: str
    """The branch or tag name used to select the commit, or else the commit's short id."""


@dataclass(frozen=True)
class Source:
    git: Git
    """Runs with the user's git configuration, so git's `safe.directory` ownership check still applies."""

    @classmethod
    def open(cls, path: Path) -> Self:
        if not path.exists():
            raise ChangeError(f"{str(path)!r} does not exist.")
        git = Git(path if path.is_dir() else path.parent)
        try:
            object_format = git.text("rev-parse", "--show-object-format")
        except GitCommandFailed as failure:
            if "not a git repository" in str(failure):
                raise ChangeError(f"{str(path)!r} is not in a git repository.") from None
            raise
        if object_format != "sha1":
            raise ChangeError(f"The repository has {object_format} commit ids, and GitHub takes only sha1.")
        if not git.text_or_none("rev-list", "--all", "--max-count=1"):
            raise ChangeError(f"The repository at {str(path)!r} has no commits yet.")
        return cls(git)

    def internal_path(self, name: str) -> Path:
        """Returns the path of a file inside the git directory, which a linked worktree splits across two folders."""
        return (self.git.directory / self.git.text("rev-parse", "--git-path", name)).resolve()

    def working_tree(self) -> Path | None:
        top = self.git.text_or_none("rev-parse", "--show-toplevel")
        return Path(top) if top else None

    def name(self) -> str:
        """Returns a repository name that is valid on GitHub and is the same from every worktree."""
        shared = (self.git.directory / self.git.text("rev-parse", "--git-common-dir")).resolve()
        folder = shared.parent if shared.name == ".git" else shared
        name = re.sub(r"[^A-Za-z0-9._-]+", "-", folder.name.removesuffix(".git"))
        return name[:100].strip(".-") or "repository"

    def resolve(self, revision: str) -> Revision:
        found = self._find(revision)
        if found is None:
            raise ChangeError(f"The repository has no commit named {revision!r}.")
        return found

    def default_branch(self) -> Revision:
        configured = self.git.text_or_none("config", "--get", "init.defaultBranch")
        names = [*_USUAL_DEFAULT_BRANCHES, *([configured] if configured else []), "trunk", "develop"]
        candidates = [
            "refs/remotes/origin/HEAD",
            *(f"{place}/{name}" for name in names for place in ("refs/heads", "refs/remotes/origin")),
        ]
        for candidate in candidates:
            if found := self._find(candidate):
                return found
        raise ChangeError("The repository has no default branch, such as main. Name a base with --base.")

    def merge_base(self, one: Revision, other: Revision) -> str | None:
        return self.git.text_or_none("merge-base", one.sha, other.sha)

    def subject(self, commit: Revision) -> str:
        message = self.git.run("cat-file", "commit", commit.sha).partition(b"\n\n")[2]
        return message.decode(errors="replace").strip().partition("\n")[0][:256].strip()

    def _find(self, revision: str) -> Revision | None:
        # Resolve to a commit in a second step, because `^{commit}` would become part of a search such as `:/text`.
        named = self._verify(revision)
        sha = self._verify(f"{named}^{{commit}}") if re.fullmatch(r"[0-9a-f]{40}", named) else ""
        if not sha:
            return None
        full_name = self._verify(revision, "--symbolic-full-name")
        name = re.fullmatch(r"refs/(?:heads|tags|remotes/[^/]+)/(.+)", full_name)
        return Revision(sha, name[1].encode(errors="replace").decode() if name else sha[:12])

    def _verify(self, revision: str, *options: str) -> str:
        return self.git.text_or_none("rev-parse", "--verify", "--quiet", *options, "--end-of-options", revision) or ""
