"""Formats times, sizes, names and statuses briefly, for templates."""

import hashlib
import time
from collections.abc import Iterable
from typing import Any

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
from google.protobuf.timestamp_pb2 import Timestamp

from wakeline.history.v1.session_pb2 import Session
from wakeline.runtime.v1.execution_pb2 import Profile
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_wording import figures
from wakeline_wording.control_characters import printable

_TONES = {
    "good": (
        *("completed", "published", "approved", "accepted", "success", "succeeded", "active", "allowed"),
        *("fixed", "thumbs up"),
    ),
    "bad": ("failed", "failure", "error", "rejected", "suspended", "thumbs down", "resolved"),
    "busy": ("running", "starting", "publishing", "open", "ready", "info", "changed", "new", "missing"),
    "wary": (
        *("pending", "awaiting approval", "warning", "action required", "abandoned", "stopping", "incomplete"),
        *("skipped", "not compared", "diverged", "unknown"),
    ),
}
_TONE_OF = {status: tone for tone, statuses in _TONES.items() for status in statuses}


def visible(text: str) -> str:
    """Makes control characters and lone surrogates visible, which a browser would drop or could not be sent."""
    return printable(text.replace("\r\n", "\n"))


def word(message: Any, field: str) -> str:
    return figures.enum_label(
        EnumTypeWrapper(message.DESCRIPTOR.fields_by_name[field].enum_type), getattr(message, field)
    )


def words(enum: Any) -> list[str]:
    return [figures.enum_label(enum, value) for value in enum.values() if value]


def tone(status: str) -> str:
    return "wary" if status.endswith(" limit") else _TONE_OF.get(status, "quiet")


def finding_tone(change: str, verdict: str) -> str:
    """Returns whether it is good or bad that a replay kept, lost or gained a finding, given the verdict on it."""
    if verdict:
        return "good" if (change == "kept") == (verdict == "accepted") else "bad"
    return "quiet" if change == "kept" else "busy"


def anchor(text: str) -> str:
    """Returns a hash of a user's id, for places such as an HTML id where only letters and digits are safe."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def brief(text: str, limit: int = 160) -> str:
    line = " ".join(text[: 8 * limit].split())
    return line if len(line) <= limit else f"{line[:limit]}…"


def short_id(given: str) -> str:
    return given[:8] if len(given) >= 32 and given.isalnum() else given


def run_title(run: Run) -> str:
    if run.parent_run_id and run.pull_request and run.name:
        return f"{run.pull_request}, {run.name}"
    return run.pull_request or run.name or run.agent_id or f"Run {short_id(run.run_id)}"


def split_number(title: str) -> tuple[str, str]:
    """Splits a pull request's `#7` from the end of a title, so that a page can shorten the rest."""
    start, _, number = title.rpartition("#")
    return (start, f"#{number}") if start and number.isdecimal() and len(number) < 12 else (title, "")


def session_title(session: Session) -> str:
    return brief(session.title) or f"Session {short_id(session.session_id)}"


def profile_of(session: Session, profiles: Iterable[Profile]) -> str:
    """Returns the name of the agent profile that best fits the session's provider and model, preferring a default
    model.
    """
    named = session.settings
    fitting = [
        (place, profile.name)
        for profile in profiles
        for place, (provider, _, model) in enumerate(each.partition(":") for each in profile.models)
        if named.provider_profile in ("", provider) and named.model in ("", model)
    ]
    return min(fitting, key=lambda fit: fit[0], default=(0, ""))[1]


def seconds(of: Any) -> float:
    """Returns a `Timestamp` or a `Duration` in seconds."""
    return float(of.seconds + of.nanos / 1e9)


def took(of: Any) -> str:
    """Formats the duration of a run or a step. Returns an empty string unless it has both a start and an end."""
    has_both = of.HasField("start_time") and of.HasField("end_time")
    return figures.duration(seconds(of.end_time) - seconds(of.start_time)) if has_both else ""


def ago(moment: Timestamp) -> str:
    passed = time.time() - moment.seconds
    if -60 < passed < 60:
        return "just now"
    for unit, size, most in (("min", 60, 60), ("h", 3600, 24), ("d", 86400, 14)):
        if 0 < passed < size * most:
            return f"{passed // size:.0f} {unit} ago"
    return f"{moment.ToDatetime():%Y-%m-%d}"


def compact(number: float) -> str:
    for suffix, size in (("T", 1e12), ("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= size:
            return f"{number / size:.4g}{suffix}"
    return f"{number:.4g}"


def size(count: int) -> str:
    if count < 1024:
        return figures.plural(count, "byte")
    return f"{count / 2**10:.0f} KiB" if count < 2**20 else f"{count / 2**20:.1f} MiB"


def in_and_out(usage: Usage) -> str:
    """Formats the input and output token counts, saying "at least" only once if both are incomplete."""
    text = f"{figures.tokens(usage.input)} in, {figures.tokens(usage.output)} out"
    return text.replace(", at least", " and") if text.startswith("at least") else text


def cache_hit_rate(usage: Usage) -> str:
    """Formats the share of input tokens that the provider's cache served."""
    if not (usage.cached.known and usage.input.known):
        return "unknown"
    if not usage.input.value:
        return "no input"
    hedge = "about " if not usage.input.complete else "" if usage.cached.complete else "at least "
    return f"{hedge}{usage.cached.value * 1000 // usage.input.value / 10:g}%"
