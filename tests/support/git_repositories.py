"""Git repositories for tests."""

import os
import subprocess
from pathlib import Path

_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "Developer",
    "GIT_AUTHOR_EMAIL": "developer@example.invalid",
    "GIT_COMMITTER_NAME": "Developer",
    "GIT_COMMITTER_EMAIL": "developer@example.invalid",
}
LINES = "".join(f"line {number}\n" for number in range(1, 101))


class Repository:
    """The repository at `path`, created with the branch `branch` if the folder does not hold one."""

    def __init__(self, path, branch="main"):
        self.path = Path(path)
        if not (self.path / ".git").exists():
            self.path.mkdir(parents=True, exist_ok=True)
            self.git("init", f"--initial-branch={branch}", "--template=")

    def git(self, *arguments, check=True):
        result = subprocess.run(["git", *arguments], cwd=self.path, env=_ENVIRONMENT, capture_output=True)
        assert not (check and result.returncode), result.stderr.decode()
        return result.stdout.decode().strip()

    def write(self, files):
        """Writes each path's text or bytes exactly. `None` deletes the path, and a `Path` links to it."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if isinstance(content, Path):
                path.symlink_to(content)
            elif content is not None:
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files=None, message="Change some files"):
        """Writes `files`, commits everything in the working tree, and returns the commit's id."""
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def branch(self, name):
        """Starts a branch at HEAD, and switches to it."""
        self.git("switch", "--create", name)


def two_changed_lines(folder):
    """Creates a repository whose branch changes lines 10 and 50 of `app.txt`."""
    repository = Repository(folder / "project")
    repository.commit({"app.txt": LINES, "docs/unchanged.txt": "same\n"})
    repository.branch("change")
    repository.commit({"app.txt": LINES.replace("line 10\n", "ten\n").replace("line 50\n", "fifty\n")})
    return repository
