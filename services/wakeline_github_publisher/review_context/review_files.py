"""Builds the changed files of a review's context: their hunks, and the uses of their definitions elsewhere."""

import time
from collections.abc import Callable, Sequence

from wakeline.publisher.v1 import review_context_pb2 as pb
from wakeline_github_publisher.entities.source_text import SourceText, split_lines
from wakeline_github_publisher.review_context import hunks, languages, patches, usages
from wakeline_github_publisher.review_context.changed_names import ChangedName, changed_names
from wakeline_github_publisher.review_context.classification import is_vendored_or_generated
from wakeline_github_publisher.review_context.outline import Outline
from wakeline_github_publisher.review_context.shown_files import ShownFile
from wakeline_github_publisher.snapshots.snapshot import Snapshot

# After this long, the remaining files keep their patches as they are.
OUTLINE_SECONDS = 10

_MAX_OUTLINED_CHARACTERS = 2**20
_MAX_RELATED_PATHS = 50


class ReviewFiles:
    """`read` gives a head file's text, or None if it is not at hand or the agent may not read files."""

    def __init__(self, shown: Sequence[ShownFile], read: Callable[[str], SourceText | None]) -> None:
        self.patch_bytes = sum(len(each.patch) for each in shown if each.file.status != "removed")
        self._read = read
        self._deadline = time.monotonic() + OUTLINE_SECONDS
        self._names: list[ChangedName] = []
        self._shown_lines: dict[str, set[int]] = {}
        self.files = [self._build(each) for each in shown]

    def add_usages(self, snapshot: Snapshot, is_hidden: Callable[[str], bool]) -> bool:
        """Returns whether every name was looked for in every file."""
        is_in_time = time.monotonic() < self._deadline
        exempt = {file.path for file in self.files if file.exempt}
        finder = usages.UsageFinder(self._names, self._shown_lines)
        finder.search(snapshot, lambda path: path in exempt or is_vendored_or_generated(path) or is_hidden(path))
        found = finder.best(usages.budget_for(self.patch_bytes))
        for file in self.files:
            file.usages.extend(found.get(file.path, ()))
            file.related_paths[:] = sorted(finder.related.get(file.path, ()))[:_MAX_RELATED_PATHS]
        return is_in_time and not finder.is_partial

    def _build(self, shown: ShownFile) -> pb.ReviewFile:
        file, lines, head = shown.file, patches.parse(shown.patch), None
        if lines and (text := self._source_code(shown)) is not None:
            head = Outline(file.path, split_lines(text))
            if max(line.head for line in lines) > len(head.lines):
                head = None
            # Nothing outside a test uses its definitions, and nothing can have used those of a new file yet.
            elif not languages.is_test(file.path) and file.status != "added":
                base = Outline(file.path, split_lines(patches.reverse(shown.patch, text)))
                self._names += changed_names(file.path, lines, base, head)
        if head:
            lines = hunks.widened(lines, head, hunks.reach_for(self.patch_bytes))
        notes = list(shown.notes)
        if file.status == "removed" and len(lines) > hunks.MAX_DELETED_LINES:
            lines = hunks.abridged(file.path, lines)
            notes.append(f"Only some of its {file.deletions:,} lines are shown.")
        self._shown_lines[file.path] = {line.head for line in lines}
        return pb.ReviewFile(
            path=file.path,
            previous_path=file.previous_path,
            status=file.status,
            additions=file.additions,
            deletions=file.deletions,
            hunks=hunks.hunks(lines, head),
            omission=shown.omission,
            exempt=shown.is_exempt,
            notes=notes,
        )

    def _source_code(self, shown: ShownFile) -> str | None:
        if not languages.family(shown.file.path) or time.monotonic() > self._deadline:
            return None
        source = SourceText("") if shown.file.status == "removed" else self._read(shown.file.path)
        return source.text if source and len(source.text) <= _MAX_OUTLINED_CHARACTERS else None
