"""Finds where changed names are used outside the diff, and picks the most telling lines that fit in a budget."""

import posixpath
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from wakeline.publisher.v1 import review_context_pb2 as pb
from wakeline_chassis.source_files.line_search import LineSearch
from wakeline_github_publisher.review_context import languages
from wakeline_github_publisher.review_context.changed_names import ChangedName, words
from wakeline_github_publisher.review_context.outline import Kind, is_comment
from wakeline_github_publisher.snapshots.snapshot import Snapshot

MAX_NAMES = 300
SECONDS = 5

# A name that occurs more often than this is not searched for any further.
_MAX_OCCURRENCES = 400
_MAX_LINES_PER_NAME = 6
# A use that ranks lower than this is not worth its tokens, even if there is room.
_MIN_RANK = 0.5
_MAX_LINE_CHARACTERS = 240
# A one-word name with more uses than this, such as `url`, mostly belongs to other definitions.
_MAX_PLAIN_WORD_USES = 20
# A use of a sibling needs no look if the added name is within this many lines of it.
_HANDLED_WITHIN = 15
# The bytes that a line's number and a name's label take when shown.
_LINE_OVERHEAD, _NAME_OVERHEAD = 8, 30
_IDENTIFIER = re.compile(r"\w+", re.ASCII)
_IMPORT = re.compile(r"(?:import|from|use|using|export \{)\s")
_BARE_NAME = re.compile(r"""["']?\w+["']?,?""")


class _Use(NamedTuple):
    path: str
    line: int
    text: str
    score: float


def budget_for(patch_bytes: int) -> int:
    return 1200 + patch_bytes // 8


class UsageFinder:
    """One search for all of a change's names. `shown` holds the head lines that the hunks show, by changed path."""

    def __init__(self, names: Sequence[ChangedName], shown: Mapping[str, Container[int]]) -> None:
        self._names = sorted(names, key=lambda each: -each.weight)[:MAX_NAMES]
        self._shown = shown
        self._wanted = defaultdict[str, list[ChangedName]](list)
        for each in self._names:
            self._wanted[each.name].append(each)
        self._occurrences = Counter[str]()
        self._uses = defaultdict[ChangedName, list[_Use]](list)
        self._deadline = time.monotonic() + SECONDS
        self.related = defaultdict[str, set[str]](set)
        self.is_partial = len(names) > MAX_NAMES

    def search(self, snapshot: Snapshot, is_excluded: Callable[[str], bool]) -> None:
        families = {languages.family(each.path) for each in self._names}
        folders = {posixpath.dirname(each.path) for each in self._names}
        # Neighbours come first, so that a common name's limit is not used up by files that are far away.
        paths = sorted(
            (path for path in snapshot.text_paths if (own := languages.family(path)) and families & {own, "schema"}),
            key=lambda path: path.rpartition("/")[0] not in folders,
        )
        while paths and self._wanted:
            # Names are made of word characters alone, so they need no escaping.
            search = LineSearch(rf"\b(?:{'|'.join(self._wanted)})\b", self._is_out_of_time, max_program_size=50_000)
            remaining, paths = paths, []
            for path, content in snapshot.candidates(remaining, search):
                if not is_excluded(path) and self._search_file(search, path, content):
                    paths = remaining[remaining.index(path) + 1 :]
                    break
        self.is_partial |= self._is_out_of_time()

    def best(self, budget: int) -> dict[str, list[pb.Usage]]:
        """Returns the usages of each changed file, best first, in about `budget` bytes for all files together."""
        ranked = [each for name in self._names for each in self._ranked(name) if each[0] >= _MIN_RANK]
        usages: dict[ChangedName, pb.Usage] = {}
        listed = set[tuple[str, int]]()
        for _, name, use in sorted(ranked, key=lambda each: -each[0]):
            cost = len(use.path) + len(use.text) + _LINE_OVERHEAD
            cost += 0 if name in usages else len(name.name) + len(name.added_name) + _NAME_OVERHEAD
            if cost <= budget and (use.path, use.line) not in listed:
                budget -= cost
                listed.add((use.path, use.line))
                usage = pb.Usage(
                    name=name.name, reason=name.reason, added_name=name.added_name, total=len(self._uses[name])
                )
                usages.setdefault(name, usage).lines.add(path=use.path, line=use.line, text=use.text)
        by_path = defaultdict[str, list[pb.Usage]](list)
        for name, usage in usages.items():
            by_path[name.path].append(usage)
        return by_path

    def _search_file(self, search: LineSearch, path: str, content: bytes) -> bool:
        """Records one file's uses. Returns whether a name reached its limit, so that the pattern must change."""
        wanted = len(self._wanted)
        file = None
        for match in search.matches(content):
            file = file or _File(path, content)
            for word in self._wanted.keys() & _IDENTIFIER.findall(match.text):
                for name in self._wanted[word]:
                    self._record(name, file, match.line, match.text.strip())
                self._occurrences[word] += 1
                if self._occurrences[word] == _MAX_OCCURRENCES:
                    del self._wanted[word]
        return len(self._wanted) < wanted

    def _record(self, name: ChangedName, file: "_File", line: int, text: str) -> None:
        if not (score := _score(name, file, text)):
            return
        if file.path in self._shown and file.path != name.path and name.reason != pb.USAGE_REASON_SIBLING:
            self.related[name.path].add(file.path)
        is_handled = name.added_name and file.mentions_near(name.added_name, line)
        if not is_handled and line not in self._shown.get(file.path, ()):
            self._uses[name].append(_Use(file.path, line, text[:_MAX_LINE_CHARACTERS], score))

    def _ranked(self, name: ChangedName) -> Iterator[tuple[float, ChangedName, _Use]]:
        """Yields a name's best uses, each worth less than the one before. A second use in a file is worth half."""
        is_plain_word = name.name.islower() and len(words(name.name)) == 1
        if is_plain_word and len(self._uses[name]) > _MAX_PLAIN_WORD_USES and name.reason != pb.USAGE_REASON_REMOVED:
            return
        seen, scored = Counter[str](), []
        for use in sorted(self._uses[name], key=lambda use: -use.score):
            scored.append((use.score / (1 + seen[use.path]), use))
            seen[use.path] += 1
        # The more uses a name has, the less any one of them says.
        weight = name.weight / (1 + len(scored) / 40)
        for rank, (score, use) in enumerate(sorted(scored, key=lambda each: -each[0])[:_MAX_LINES_PER_NAME]):
            yield weight * score / (1 + rank / 3), name, use

    def _is_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline


class _File:
    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self._content = content
        self._lines: list[bytes] = []
        self._mentions: dict[str, bool] = {}

    def mentions(self, name: str) -> bool:
        if name not in self._mentions:
            self._mentions[name] = name.encode() in self._content
        return self._mentions[name]

    def mentions_near(self, name: str, line: int) -> bool:
        if not self.mentions(name):
            return False
        self._lines = self._lines or self._content.split(b"\n")
        return name.encode() in b"\n".join(self._lines[max(line - 1 - _HANDLED_WITHIN, 0) : line + _HANDLED_WITHIN])


def _score(name: ChangedName, file: _File, text: str) -> float:
    """Returns how likely a line is to use this very definition, and to be worth showing. Zero rules it out."""
    family = languages.family(name.path)
    folder, module = posixpath.split(posixpath.splitext(name.path)[0])
    is_neighbour = posixpath.dirname(file.path) == folder
    if is_comment(text) or family not in ("schema", languages.family(file.path)):
        return 0
    if family == "go" and name.name[0].islower() and not is_neighbour:
        return 0
    package = posixpath.basename(folder)
    source = package if family == "go" or module in ("__init__", "index", "mod") else module
    is_related = file.path == name.path or (family == "go" and is_neighbour) or file.mentions(name.owner or source)
    is_distinctive = len(words(name.name)) > 1
    if not is_distinctive and not (is_related and _is_used_as_its_kind(name, text)):
        return 0
    if file.path == name.path and re.search(rf"\b(?:def|class|func|function|fn|type) (?:\(.*\) )?{name.name}\b", text):
        return 0
    return (1.0 if is_related else 0.6) * _interest(name, text) * (0.25 if languages.is_test(file.path) else 1)


def _interest(name: ChangedName, text: str) -> float:
    """Rates a kind of use. Callers feel a change, but it is lists and tables that may lack an added name."""
    is_listed = _IMPORT.match(text) or _BARE_NAME.fullmatch(text)
    if name.reason == pb.USAGE_REASON_SIBLING:
        return 0.4 if name.kind is Kind.FUNCTION and f"{name.name}(" in text else 1
    if name.reason == pb.USAGE_REASON_REMOVED:
        return 0.5 if is_listed else 1
    return 0.1 if is_listed else 1


def _is_used_as_its_kind(name: ChangedName, text: str) -> bool:
    """Tells a use of a one-word name, such as `close`, from a local variable or a word in a sentence."""
    if name.kind is Kind.FUNCTION:
        return bool(re.search(rf"\b{name.name}\(|[.:>]{name.name}\b", text))
    if name.kind is Kind.VALUE and name.owner and not name.name.isupper():
        return bool(re.search(rf"""[.:>"']{name.name}\b|\b{name.name}[=:]""", text))
    return True
