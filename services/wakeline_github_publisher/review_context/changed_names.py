"""Picks the names whose uses elsewhere a change to one file may have broken, or may have forgotten."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wakeline.publisher.v1 import review_context_pb2 as pb
from wakeline_github_publisher.review_context.outline import Definition, Kind, Outline
from wakeline_github_publisher.review_context.patches import Line

# How likely each kind of change is to matter to code elsewhere, relative to the others.
_REMOVED, _NEW_SIGNATURE, _NEW_MEMBER, _NEW_BODY, _NEW_NEIGHBOUR = 10, 8, 5, 4, 2
_SIBLINGS = 3
_SIBLINGS_CONSIDERED = 30
_MAX_ADDITIONS = 20
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__", "constructor", "initialize", "__construct")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@dataclass(frozen=True, slots=True)
class ChangedName:
    name: str
    kind: Kind
    # The file that defines it, and the type or table that it is a member of, if any.
    path: str
    owner: str
    reason: pb.UsageReason.ValueType
    weight: float
    added_name: str = ""


def words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}


def changed_names(path: str, lines: Sequence[Line], base: Outline, head: Outline) -> list[ChangedName]:
    """Returns each name once, with its weightiest reason."""
    removed = _touched(base, [line.base for line in lines if not line.head])
    added = _touched(head, [line.head for line in lines if not line.base])
    new_lines = {line.head for line in lines if not line.base}
    old_lines = {line.base for line in lines if not line.head}
    gone = {key: each for key, (each, _) in removed.items() if each.line in old_lines and key not in added}
    new = {key: each for key, (each, _) in added.items() if each.line in new_lines and key not in removed}

    found = [_named(path, each, owner, pb.USAGE_REASON_REMOVED, _REMOVED) for (owner, _), each in gone.items()]
    for key, (each, in_signature) in [*removed.items(), *added.items()]:
        if key not in gone and key not in new:
            found.append(
                _named(path, each, key[0], pb.USAGE_REASON_CHANGED, _NEW_SIGNATURE if in_signature else _NEW_BODY)
            )
    for (owner, _), each in itertools.islice(new.items(), _MAX_ADDITIONS):
        found += _siblings(path, head, each, owner, new_lines)
    # A later entry replaces an earlier one of the same name.
    by_name = {each.name: each for each in sorted(found, key=lambda each: each.weight)}
    return [each for name, each in by_name.items() if len(name) > 2 and not name.startswith("__") and name != "main"]


def _touched(outline: Outline, numbers: Sequence[int]) -> dict[tuple[str, str], tuple[Definition, bool]]:
    """Returns the innermost definition of each line by (owner, name), and whether a line is in its signature."""
    touched: dict[Definition, bool] = {}
    for number in numbers:
        each = next(outline.enclosing(number), None)
        if each and outline.is_code(number) and not touched.get(each):
            is_near = number - each.line < 40
            touched[each] = each.kind is Kind.VALUE or (is_near and number <= outline.signature_end(each))
    return {(outline.owner(each), each.name): (each, in_signature) for each, in_signature in touched.items()}


def _named(path: str, each: Definition, owner: str, reason: pb.UsageReason.ValueType, weight: float) -> ChangedName:
    if owner and each.name in _CONSTRUCTORS:
        # A constructor is called by its type's name, and the type outlives it.
        return ChangedName(owner, Kind.TYPE, path, "", pb.USAGE_REASON_CHANGED, weight)
    return ChangedName(each.name, each.kind, path, owner, reason, weight)


def _siblings(path: str, head: Outline, added: Definition, owner: str, new_lines: set[int]) -> Iterator[ChangedName]:
    """Yields the old definitions that are most like an added one: those of similar name, and then the nearest."""
    nearby = itertools.islice(head.siblings(added), _SIBLINGS_CONSIDERED)
    old = [each for each in nearby if each.line not in new_lines and head.owner(each) == owner]
    is_member = added.kind is Kind.VALUE and head.is_nested(added)
    for each in sorted(old, key=lambda each: -len(words(each.name) & words(added.name)))[:_SIBLINGS]:
        weight = _NEW_MEMBER if is_member else _NEW_NEIGHBOUR
        if is_member or owner or words(each.name) & words(added.name) or abs(each.line - added.line) <= _SIBLINGS:
            yield ChangedName(each.name, each.kind, path, owner, pb.USAGE_REASON_SIBLING, weight, added.name)
