"""Decides which system entries are rendered, and where, when some of them replace others."""

from dataclasses import dataclass, field
from typing import Self

from wakeline.history.v1.entry_pb2 import ENTRY_KIND_SYSTEM, Entry
from wakeline_session_history.domain.rendering.transcript_window import Window


@dataclass(slots=True)
class Replacements:
    # The positions of the system entries that a later one replaces.
    replaced: set[int] = field(default_factory=set)
    # The positions of the system entries that replace others, in order.
    replacing: list[int] = field(default_factory=list)
    # What is rendered at each of those positions, where it is not the entry that is stored there.
    rendered_at: dict[int, list[Entry]] = field(default_factory=dict)

    @classmethod
    def within(cls, window: Window) -> Self:
        system = [entry for entry in (*window.instructions, *window.entries) if entry.kind == ENTRY_KIND_SYSTEM]
        found, places = cls(), dict[int, int]()
        for entry in system:
            earlier = [position for position in entry.replaced_positions if position in places]
            places[entry.position] = min((places[position] for position in earlier), default=entry.position)
            if earlier:
                found.replaced.update(earlier)
                found.replacing.append(entry.position)
        found.rendered_at = {position: [] for position in (*found.replaced, *found.replacing)}
        for entry in system:
            if entry.position in found.rendered_at and entry.position not in found.replaced:
                found.rendered_at[places[entry.position]].append(entry)
        return found

    def follow(self, entry: Entry) -> bool:
        """Whether the instructions were replaced after this entry was written."""
        return bool(self.replacing) and entry.position < self.replacing[-1]
