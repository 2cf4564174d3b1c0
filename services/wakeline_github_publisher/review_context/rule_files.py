"""Finds the files in which a repository instructs agents and reviewers, and fits them into a budget."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import NamedTuple

from wakeline._ids_and_utf8 import cut
from wakeline.publisher.v1.review_context_pb2 import RuleFile
from wakeline_github_publisher.entities.git_tree import Entry, blob_id

MAX_FILES = 40
MAX_FILE_BYTES = 12_000
MIN_BUDGET = 2800
MAX_BUDGET = 64_000

_REVIEW_RULES = "REVIEW.md"
_NAMES = (_REVIEW_RULES, "AGENTS.md", "CLAUDE.md")
_COPILOT = ".github/copilot-instructions.md"
_MAX_READ_CHARACTERS = 200_000
# The folders above a path take memory that grows with the square of its length, so only this much of it counts.
_MAX_PATH_CHARACTERS = 300
# A fenced block, a heading, or a paragraph or list item with the lines that go on with it.
_BLOCK = re.compile(r"^```(?s:.*?)(?:^```.*|\Z)|^#+ .*|^.*\S.*(?:\n(?![-*#] |#|\d+\. |```).*\S.*)*", re.MULTILINE)
_ABOUT_CODE = re.compile(r"review|rule|convention|style|guideline|secur|error|compatib|pitfall|gotcha|invariant", re.I)
_ABOUT_PROCESS = re.compile(r"install|set ?up|build|command|commit|pull request|releas|contents|started|workflow", re.I)
_NORMATIVE = re.compile(r"\b(?:must|never|always|do not|don't|avoid|prefer|should|required?|only|forbidden)\b", re.I)
_CODE_SPAN = re.compile(r"`([^`\n]+)`")
_TERM = re.compile(r"\w{4,}")
# Claude Code's way of saying that the rules are in another file.
_ONLY_A_POINTER = re.compile(r"\s*(?:@|[Ss]ee |[Rr]ead )\S*\.md\.?\s*")


class _Block(NamedTuple):
    heading: str
    text: str


def folders_above(paths: Iterable[str]) -> list[str]:
    """Returns every folder that holds one of these paths, outermost first. Each is empty or ends in `/`."""
    folders = {path[: slash.end()] for path in paths for slash in re.finditer("/", path[:_MAX_PATH_CHARACTERS])}
    return sorted({"", *folders}, key=lambda folder: (folder.count("/"), folder))


def candidate_paths(changed_paths: Iterable[str]) -> list[str]:
    root, *others = ([folder + name for name in _NAMES] for folder in folders_above(changed_paths))
    return [*root, _COPILOT, *(path for paths in others for path in paths)]


def links_to_another(path: str, rules: Mapping[str, Entry]) -> bool:
    """Returns whether a symbolic link leads to another of the rule files. A link's content is its target's path."""
    targets = (posixpath.relpath(f"/{other}", f"/{posixpath.dirname(path)}") for other in rules)
    return any(blob_id(target.encode()) == rules[path].object_id for target in targets)


def terms(texts: Iterable[str]) -> set[str]:
    return {term for text in texts for term in _TERM.findall(text)}


def budget_for(patch_bytes: int) -> int:
    return min(MIN_BUDGET + patch_bytes // 6, MAX_BUDGET)


def within_budget(texts: Mapping[str, str], budget: int, change_terms: Set[str]) -> list[RuleFile]:
    """Shares the budget between rule files, given by path. What a short file does not need goes to the others."""
    rules: dict[tuple[str, str], RuleFile] = {}
    for path, text in texts.items():
        folder = "" if path == _COPILOT else path.removesuffix(posixpath.basename(path))
        if (text := text.strip()) and not _ONLY_A_POINTER.fullmatch(text):
            rules.setdefault((folder, text), RuleFile(path=path, folder=folder, text=text))
    shares = sum(map(_share, rules.values()))
    for rule in sorted(rules.values(), key=lambda rule: len(rule.text) / _share(rule)):
        allowance = min(budget * _share(rule) // shares, MAX_FILE_BYTES)
        if len(rule.text.encode()) > allowance:
            rule.text, rule.truncated = _condensed(rule.text, allowance, change_terms), True
        budget, shares = budget - len(rule.text.encode()), shares - _share(rule)
    return list(rules.values())


def _share(rule: RuleFile) -> int:
    """Gives more room to rules that were written for reviews, and to those that are near the changed files."""
    return 1 + 3 * rule.path.endswith(_REVIEW_RULES) + bool(rule.folder)


def _condensed(text: str, allowance: int, change_terms: Set[str]) -> str:
    """Keeps the paragraphs that bear most on reviewing this change, in their order and under their headings."""
    blocks = list(_blocks(text[:_MAX_READ_CHARACTERS]))
    kept, headings, left = set(), set(), allowance
    for index in sorted(range(len(blocks)), key=lambda index: -_relevance(blocks[index], change_terms)):
        heading, body = blocks[index]
        cost = len(body.encode()) + 1 + (0 if heading in headings else len(heading.encode()) + 1)
        if cost <= left:
            kept.add(index)
            headings.add(heading)
            left -= cost
    rows, last = [], ""
    for heading, body in (blocks[index] for index in sorted(kept)):
        rows += [heading, body] if heading != last else [body]
        last = heading
    return cut("\n".join(rows) or text, allowance)


def _blocks(text: str) -> Iterator[_Block]:
    heading = ""
    for block in _BLOCK.findall(text):
        if re.match("#+ ", block):
            heading = block
        else:
            yield _Block(heading, block)


def _relevance(block: _Block, change_terms: Set[str]) -> int:
    named = terms(_CODE_SPAN.findall(block.text)) & change_terms
    return (
        2 * bool(_ABOUT_CODE.search(block.heading))
        - 3 * bool(_ABOUT_PROCESS.search(block.heading))
        + 2 * bool(_NORMATIVE.search(block.text))
        - 2 * block.text.startswith("```")
        + min(len(named), 3)
    )
