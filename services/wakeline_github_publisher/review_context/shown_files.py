"""Decides what a reviewer is shown of one changed file: a patch or the reason for none, and notes."""

from typing import NamedTuple

from wakeline.publisher.v1 import review_context_pb2 as pb
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile
from wakeline_github_publisher.entities import git_tree
from wakeline_github_publisher.entities.git_tree import Entry
from wakeline_github_publisher.entities.source_text import UNKNOWN_ENCODING, SourceText, split_lines
from wakeline_github_publisher.review_context import notebooks, patches
from wakeline_github_publisher.review_context.classification import Omission

# One file's hunks must fit in one gRPC message.
MAX_PATCH_CHARACTERS = 2**18

_MODES = {
    git_tree.FILE: "a regular file",
    git_tree.EXECUTABLE: "executable",
    git_tree.LINK: "a symbolic link",
    git_tree.SUBMODULE: "a submodule",
}


class ShownFile(NamedTuple):
    # The file as GitHub lists it, whose patch says which lines can take a comment.
    file: ChangedFile
    patch: str = ""
    omission: Omission = pb.OMISSION_UNSPECIFIED
    notes: tuple[str, ...] = ()

    @property
    def is_exempt(self) -> bool:
        return self.omission not in (pb.OMISSION_UNSPECIFIED, pb.OMISSION_TOO_LARGE)


def from_patch(file: ChangedFile) -> ShownFile:
    """Shows GitHub's own patch."""
    return _shown(file, None if file.patch_missing else file.patch)


def from_versions(file: ChangedFile, base: SourceText, head: SourceText) -> ShownFile:
    """Shows a file from its two versions, where GitHub's patch is missing, garbled or full of a notebook's outputs."""
    old, new = split_lines(base.text), split_lines(head.text)
    notes = _encoding_notes(file, base, head)
    if file.patch and (base.encoding or head.encoding):
        file = _with_decoded_patch(file, old, new)
    if notebooks.is_notebook(file.path):
        old_cells, new_cells = notebooks.without_outputs(base.text), notebooks.without_outputs(head.text)
        if old_cells is not None and new_cells is not None:
            if (lines := patches.compare(old_cells, new_cells)) == []:
                return ShownFile(file, omission=pb.OMISSION_NOTEBOOK_OUTPUTS)
            return _shown(file, patches.write(lines) if lines else None, *notes, "The cells' outputs are not shown.")
    if file.patch:
        return _shown(file, file.patch, *notes)
    lines = patches.compare(list(enumerate(old, 1)), list(enumerate(new, 1)))
    return _shown(file, None if lines is None else patches.write(lines), *notes)


def mode_notes(base: Entry | None, head: Entry | None, status: str) -> tuple[str, ...]:
    if base and head and base.mode != head.mode:
        before, after = (f"{_MODES.get(each.mode, 'a file')} ({each.mode})" for each in (base, head))
        return (f"The mode changed from {before} to {after}.",)
    if head and head.mode != git_tree.FILE and (status == "added" or not head.is_plain_file):
        return (f"It is {_MODES.get(head.mode, 'a file')} (mode {head.mode}).",)
    return ()


def _shown(file: ChangedFile, patch: str | None, *notes: str) -> ShownFile:
    is_too_large = patch is None or len(patch) > MAX_PATCH_CHARACTERS
    if is_too_large and file.status == "removed":
        # A deletion can be judged without the lines, so it must not make a review incomplete.
        return ShownFile(file, notes=(*notes, "Its lines are not shown."))
    if is_too_large:
        return ShownFile(file, omission=pb.OMISSION_TOO_LARGE, notes=notes)
    return ShownFile(file, patch or "", notes=notes)


def _encoding_notes(file: ChangedFile, base: SourceText, head: SourceText) -> list[str]:
    if head.encoding == UNKNOWN_ENCODING:
        return ["Some bytes are not UTF-8, and read as \ufffd."]
    if file.status not in ("added", "removed") and base.encoding != head.encoding:
        return [f"The encoding changed from {base.encoding or 'utf-8'} to {head.encoding or 'utf-8'}."]
    return [f"The encoding is {head.encoding}."] if head.encoding else []


def _with_decoded_patch(file: ChangedFile, old: list[str], new: list[str]) -> ChangedFile:
    """Replaces the text of each line of GitHub's patch, which was decoded as UTF-8, and keeps its numbers."""
    lines = patches.parse(file.patch)
    if any(line.base > len(old) or line.head > len(new) for line in lines):
        return file
    decoded = ChangedFile()
    decoded.CopyFrom(file)
    decoded.patch = patches.write(
        line._replace(text=new[line.head - 1] if line.head else old[line.base - 1]) for line in lines
    )
    return decoded
