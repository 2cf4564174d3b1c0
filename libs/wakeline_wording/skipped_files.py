"""Tells people which changed files a review skipped and why, since a pull request can put code under `vendor/`."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from wakeline.publisher.v1.assessment_pb2 import Coverage
from wakeline_wording.figures import plural
from wakeline_wording.safe_markdown import code

_MAX_NAMED = 10
_MAX_DEPTH = 10
_MAX_PATH_CHARACTERS = 200


def as_lines(coverage: Coverage, show: Callable[[str], str] = str) -> list[str]:
    """Returns a line for each reason. New files have lines of their own, so that changed ones cannot crowd them out."""
    groups = defaultdict[tuple[bool, str], list[str]](list)
    for file in coverage.skipped_files:
        groups[not file.added, file.reason].append(file.path)
    return [
        f"Skipped ({reason}{'' if is_old else ', new'}): {_named(paths, show)}."
        for (is_old, reason), paths in sorted(groups.items())
    ]


def as_markdown(coverage: Coverage) -> list[str]:
    """Returns one Markdown list, or nothing if no file was skipped."""
    lines = as_lines(coverage, code)
    return ["\n".join(f"- {line}" for line in lines)] if lines else []


def _named(paths: Sequence[str], show: Callable[[str], str]) -> str:
    """Names the files, or if there are many, the deepest folders that hold them all."""
    places = {path: [path] for path in paths}
    for depth in range(_MAX_DEPTH, 0, -1):
        if len(places) > _MAX_NAMED:
            places = {}
            for path in paths:
                places.setdefault(_folder(path, depth), []).append(path)
    names = [
        f"{plural(len(held), 'file')} in {show(_shortened(place))}" if held[1:] else show(_shortened(held[0]))
        for place, held in list(places.items())[:_MAX_NAMED]
    ]
    more = sum(map(len, list(places.values())[_MAX_NAMED:]))
    return ", ".join(names) + (f" and {more:,} more" if more else "")


def _folder(path: str, depth: int) -> str:
    return "/".join(path.split("/")[:-1][:depth] or ["."]) + "/"


def _shortened(path: str) -> str:
    return path if len(path) <= _MAX_PATH_CHARACTERS else f"{path[:_MAX_PATH_CHARACTERS]}…"
