"""Answers `search_repository` and `list_folder` from a snapshot, without the paths that the agent may not read."""

import bisect
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from wakeline.publisher.v1 import service_pb2 as pb
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.source_files import globs
from wakeline_chassis.source_files.display import printable
from wakeline_chassis.source_files.line_search import LineSearch
from wakeline_chassis.source_files.patterns import InvalidPattern
from wakeline_github_publisher.errors import FileNotFound
from wakeline_github_publisher.snapshots.head import Head
from wakeline_github_publisher.snapshots.snapshot import Snapshot

MAX_MATCHES = 50
MAX_RESULT_BYTES = 12 * 1024
MAX_LISTED = 200
SECONDS = 10

# What follows a match, such as a function's body, usually says more than what comes before it.
_MAX_LINES_BEFORE = 5
_OUT_OF_TIME = "Time ran out before every file was looked at. Narrow `path`."
_TRUNCATED = "The repository has more files than GitHub lists, so some may be missing."

IsHidden = Callable[[str], bool]


class Query:
    """One call's view of a commit: the files under `path` that match `glob`."""

    def __init__(self, head: Head, is_hidden: IsHidden, path: str, glob: str) -> None:
        self._head = head
        self._is_hidden = is_hidden
        self._deadline = time.monotonic() + SECONDS
        self._path = "/".join(name for name in path.split("/") if name not in ("", "."))
        self._prefix = f"{self._path}/" if self._path else ""
        try:
            self._glob = globs.from_argument(glob) if glob else None
        except InvalidPattern as error:
            raise InvalidArgument({"glob": str(error)}) from None
        archived = head.snapshot.entries if head.snapshot and head.tree.truncated else {}
        self._inside = self._within(sorted({**head.tree.entries, **archived}))
        if self._path and all(map(is_hidden, self._inside)):
            raise FileNotFound("No file or folder has that path.")

    def search(self, snapshot: Snapshot, request: pb.SearchRepositoryRequest) -> pb.SearchRepositoryResponse:
        try:
            search = LineSearch(request.pattern, self._is_out_of_time)
        except InvalidPattern as error:
            raise InvalidArgument({"pattern": str(error)}) from None
        response, size = pb.SearchRepositoryResponse(), 0
        for match in itertools.islice(self._matches(snapshot, search, request.context_lines), request.offset, None):
            size += match.ByteSize()
            if response.matches and (len(response.matches) == MAX_MATCHES or size > MAX_RESULT_BYTES):
                response.next_offset = request.offset + len(response.matches)
                break
            response.matches.append(match)
        unsearched = {
            "they are too large": self._within(sorted(snapshot.oversized_paths)),
            "`export-ignore` keeps them out of GitHub's archive": list(self._head.unarchived(self._inside)),
        }
        for reason, paths in unsearched.items():
            if visible := [path for path in self._selected(paths) if not self._is_hidden(path)]:
                named = ", ".join(map(printable, visible[:3]))
                response.gaps.append(f"Files not searched, as {reason}: {named} ({len(visible):,} in all).")
        response.gaps.extend([_OUT_OF_TIME] * self._is_out_of_time())
        return response

    def list_folder(self, offset: int) -> pb.ListFolderResponse:
        page = list(itertools.islice(self._listed(), offset, offset + MAX_LISTED + 1))
        return pb.ListFolderResponse(
            paths=page[:MAX_LISTED],
            next_offset=offset + MAX_LISTED if len(page) > MAX_LISTED else 0,
            gaps=[_OUT_OF_TIME] * self._is_out_of_time() + [_TRUNCATED] * self._head.tree.truncated,
        )

    def _matches(self, snapshot: Snapshot, search: LineSearch, context_lines: int) -> Iterator[pb.SearchMatch]:
        paths = self._selected(self._within(snapshot.text_paths))
        for path, content in snapshot.candidates(paths, search):
            if not self._is_hidden(path):
                for line, text, before, after in search.matches(content, context_lines):
                    yield pb.SearchMatch(
                        path=path, line=line, text=text, lines_before=before[-_MAX_LINES_BEFORE:], lines_after=after
                    )

    def _listed(self) -> Iterator[str]:
        last = ""
        for path in self._selected(self._inside):
            name, slash, _ = path.removeprefix(self._prefix).partition("/")
            entry = path if self._glob or path == self._path else self._prefix + name + slash
            # A folder shows only through a file that may be read, so an ignored folder's name stays hidden.
            if entry != last and not self._is_hidden(path):
                yield (last := entry)

    def _within(self, paths: Sequence[str]) -> Sequence[str]:
        """Returns the sorted paths that are the query's own file, or lie under its folder."""
        if not self._path:
            return paths
        if self._path in paths[(index := bisect.bisect_left(paths, self._path)) : index + 1]:
            return [self._path]
        # `0` is the character after `/`.
        return paths[bisect.bisect_left(paths, self._prefix) : bisect.bisect_left(paths, f"{self._path}0")]

    def _selected(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            if self._is_out_of_time():
                return
            # Models write a glob from the root as often as from `path`.
            if not self._glob or any(map(self._glob.match, {path, path.removeprefix(self._prefix)})):
                yield path

    def _is_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline
