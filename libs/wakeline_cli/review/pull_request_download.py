"""Copies a pull request's two commits into a scratch repository, for a dry run."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from wakeline_cli import terminal
from wakeline_cli.github.pull_request_address import PullAddress
from wakeline_cli.review.archive_to_commit import add_file, write_commit
from wakeline_cli.review.github_reader import Api, Reader, Remark
from wakeline_sandbox.changes import Change, ChangeError, snapshot
from wakeline_sandbox.git import Git, GitError


@dataclass(frozen=True)
class DownloadedChange(Change):
    """A pull request's change, with what people wrote about it."""

    description: str = ""
    remarks: Sequence[Remark] = ()


@contextmanager
def downloaded(pull: PullAddress, api_url: str | None) -> Iterator[DownloadedChange]:
    """Downloads a pull request as a local change. Its commits have GitHub's files but different commit ids."""
    reader = Reader(Api.of(pull, api_url), pull)
    details = reader.details()
    terminal.progress(f"Downloading {pull} at {details.head[:7]}. Nothing will be written to it.")
    for submodule in (file.head_path or file.base_path for file in details.files if file.is_submodule):
        terminal.warning(f"Left out {submodule!r}, because a dry run cannot copy a submodule.")
    with tempfile.TemporaryDirectory(prefix="wakeline-pull-") as folder, tempfile.TemporaryFile() as stream:
        archive, repository = Path(folder, "archive"), Path(folder, f"{pull.repository.partition('/')[2]}.git")
        files = [file for file in details.files if not file.is_submodule]
        for commit, branch, parent, changed in (
            (details.merge_base, "base", None, [file.base_path for file in files]),
            (details.head, "head", "base", [file.head_path for file in files]),
        ):
            with terminal.spinner(f"Downloading the {branch}"):
                reader.download(commit, archive)
                archived = write_commit(stream, archive, branch, parent)
                # An archive omits `export-ignore` files. Changed ones are fetched singly, or they would go unreviewed.
                for path in sorted(set(filter(None, changed)) - archived):
                    reader.download_file(commit, path, archive)
                    add_file(stream, path, archive)
        stream.seek(0)
        try:
            git = Git.private(repository)
            git.run("fast-import", "--quiet", stdin=stream)
            trees = git.text("rev-parse", "refs/heads/base^{tree}", "refs/heads/head^{tree}").split()
        except GitError as error:
            raise ChangeError(f"Cannot copy {pull}: {error}") from None
        if trees[0] == trees[1]:
            raise ChangeError(f"Nothing to review: {pull} changes no file of the repository's archive.")
        # A fork's branch may have the name of the one that it is to be merged into.
        head_ref = details.head_ref if details.head_ref != details.base_ref else f"pull-{pull.number}"
        with snapshot(repository, base="refs/heads/base", head="refs/heads/head") as change:
            named = replace(change, title=details.title, base_ref=details.base_ref, head_ref=head_ref)
            yield DownloadedChange(**vars(named), description=details.description, remarks=details.remarks)
