"""How an agent is asked for a JSON result, how the result is found in its answer, and how a repair is requested."""

import re
from collections.abc import Sequence

RESULT_INVALID = "RESULT_INVALID"

# JSON has no line break inside a string, so no line of a bare result can look like a fence.
_FENCE = re.compile(r"^[ \t]*```.*$", re.MULTILINE)


def result_request(schema: str) -> str:
    return (
        "[Wakeline] A program reads your final answer to this message. Do the work first, and then answer with one JSON"
        f" value and nothing else. It must match this JSON Schema:\n{schema}"
    )


def repair_request(problems: Sequence[str]) -> str:
    listed = "".join(f"- {problem}\n" for problem in problems)
    return (
        f"Your answer does not match the JSON Schema:\n{listed}"
        "Give the whole answer again, as one JSON value and nothing else. Do not repeat work that is done."
    )


def failure_message(problems: Sequence[str]) -> str:
    return f"The answer still did not match the result schema after repairs. {' '.join(problems[:3])}"


def json_text(answer: str) -> str:
    """Returns the part of an answer that should be JSON: its last fenced code block, or else all of it."""
    blocks = _FENCE.split(answer)[1::2]
    return (blocks[-1] if blocks else answer).strip()
