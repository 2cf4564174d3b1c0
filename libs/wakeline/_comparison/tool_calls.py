"""Pairs the tool calls of two runs."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from wakeline._chat_messages import parsed
from wakeline.runtime.v1.replay_pb2 import Divergence
from wakeline.trajectory.v1.run_pb2 import Step


@dataclass(frozen=True)
class ToolCallPair:
    """A tool call that both runs made, or that only one did."""

    original: Step | None
    replayed: Step | None
    # What the replay did with a new call. A replay's run lists only its first 20 divergences.
    divergence: Divergence | None = None

    @property
    def change(self) -> Literal["same", "new", "missing"]:
        return "missing" if self.replayed is None else "new" if self.original is None else "same"

    @property
    def step(self) -> Step:
        """The replayed call, or the original if there is none."""
        return self.replayed or self.original or Step()


def pair_calls(
    original: Sequence[Step], replayed: Sequence[Step], divergences: Iterable[Divergence] = ()
) -> list[ToolCallPair]:
    """Pairs calls of one tool with the same arguments, in any order. A missing call follows the one before it."""
    diverged = {each.entry_id: each for each in divergences}
    unpaired: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
    for index, step in enumerate(original):
        unpaired[step.name, _arguments(step)].append(index)
    partners = []
    for step in replayed:
        arguments = _arguments(step)
        # A trace names an MCP server's tool without the prefix that the runtime gives it.
        same = unpaired.get((step.name, arguments)) or unpaired.get((step.name.partition("__")[2], arguments))
        partners.append(same.popleft() if same and step.input.entry_id not in diverged else None)

    paired, last_paired = set(partners), -1
    missing_after: defaultdict[int, list[ToolCallPair]] = defaultdict(list)
    for index, step in enumerate(original):
        if index in paired:
            last_paired = index
        else:
            missing_after[last_paired].append(ToolCallPair(step, None))
    pairs = missing_after[-1]
    for step, partner in zip(replayed, partners, strict=True):
        if partner is None:
            pairs.append(ToolCallPair(None, step, diverged.get(step.input.entry_id)))
        else:
            pairs += [ToolCallPair(original[partner], step), *missing_after[partner]]
    return pairs


def canonical(text: str) -> str:
    """Returns one spelling for all JSON texts of one value. Any other text only loses the spaces at its ends."""
    try:
        return json.dumps(json.loads(text, parse_float=_number), sort_keys=True)
    except (ValueError, RecursionError):
        return text.strip()


def _arguments(step: Step) -> str:
    # Some servers encode the arguments twice.
    once = parsed(step.input.text)
    return canonical(once if isinstance(once, str) else step.input.text) or "{}"


def _number(text: str) -> int | float:
    value = float(text)
    return int(value) if value.is_integer() else value
