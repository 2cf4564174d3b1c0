"""Removes the outputs from a Jupyter notebook's lines, and keeps the numbers of the other lines."""

import json
import re
from contextlib import suppress

from wakeline_github_publisher.entities.source_text import split_lines
from wakeline_github_publisher.review_context.patches import NumberedLines

_RESULT_KEYS = ("outputs", "execution_count")
_RESULT = re.compile(r'(\s*)"(?:outputs|execution_count)": (\[$)?')


def is_notebook(path: str) -> bool:
    return path.endswith(".ipynb")


def without_outputs(text: str) -> NumberedLines | None:
    """Returns the lines outside the cells' outputs, or None unless the notebook is laid out as Jupyter writes it."""
    kept, closing = [], ""
    for number, line in enumerate(split_lines(text), 1):
        if closing:
            closing = "" if line.startswith(closing) else closing
        elif found := _RESULT.match(line):
            closing = f"{found[1]}]" if found[2] else ""
        else:
            kept.append((number, line))
    return kept if not text or _lacks_only_outputs(text, kept) else None


def _lacks_only_outputs(text: str, kept: NumberedLines) -> bool:
    """Checks the result as JSON, since indentation means nothing there and could pass a cell's code off as output."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        whole = json.loads(text.removeprefix("\ufeff"))
        whole["cells"] = [{key: cell[key] for key in cell if key not in _RESULT_KEYS} for cell in whole["cells"]]
        # An output that was last in its cell leaves a comma behind.
        rest = re.sub(r",(?=\n\s*\})", "", "\n".join(line for _, line in kept))
        return bool(json.loads(rest.removeprefix("\ufeff")) == whole)
    return False
