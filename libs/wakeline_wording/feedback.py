"""How feedback is typed and shown: values such as `false`, and filters such as `score<0.5`."""

import re

from wakeline._feedback_values import text_of, value_of
from wakeline.trajectory.v1 import feedback_pb2 as pb

# The name of the boolean that the console's thumbs give.
THUMBS = "helpful"

_BOOLEANS = {"true": True, "false": False}
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_FILTER = re.compile(r"([^<>=]*)(<=|>=|[<>=]|)(.*)", re.DOTALL)
_COMPARISONS = {
    "=": pb.COMPARISON_UNSPECIFIED,
    "<": pb.COMPARISON_LESS,
    "<=": pb.COMPARISON_AT_MOST,
    ">": pb.COMPARISON_GREATER,
    ">=": pb.COMPARISON_AT_LEAST,
}


def parse_value(text: str) -> bool | float | str:
    """Reads `true`, `false` or a number. Anything else is a category, as is any text in double quotes."""
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if _NUMBER.fullmatch(text):
        return float(text)
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] == '"' else text


def parse_filter(text: str) -> pb.FeedbackFilter:
    """Reads a filter. Raises `ValueError` with a sentence for the user."""
    name, sign, value = (part.strip() for part in _FILTER.findall(text)[0])
    if name and not sign:
        return pb.FeedbackFilter(name=name)
    parsed = parse_value(value)
    if not (name and value) or value.startswith("=") or (sign != "=" and not isinstance(parsed, float)):
        raise ValueError("Filter feedback by NAME, by NAME=VALUE, or by a comparison with a number such as score<0.5.")
    return pb.FeedbackFilter(name=name, value=value_of(parsed), comparison=_COMPARISONS[sign])


def judgement(feedback: pb.Feedback) -> str:
    """Returns `name=value`, which as a filter finds this feedback."""
    text = text_of(feedback.value)
    needs_quotes = feedback.value.HasField("category") and (parse_value(text) != text or text != text.strip("= "))
    return f'{feedback.name}="{text}"' if needs_quotes else f"{feedback.name}={text}"


def target(feedback: pb.Feedback) -> str:
    if feedback.step_id:
        return f"step {feedback.step_id}"
    return f"finding {feedback.finding_key}" if feedback.finding_key else "the run"
