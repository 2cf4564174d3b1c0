"""Finds the checkpoints of a LangGraph thread that pruning may remove."""

from collections import defaultdict
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol

from wakeline._sans_io import Plan
from wakeline.adapters._langgraph_layout import ALL_NAMESPACES, CheckpointReader, Saved

# LangGraph's own channels, which are empty between the steps that use them.
_INTERNAL = ("__", "branch:", "join:")


def prunable_keys(serde: SerializerProtocol, session_id: str) -> Plan[Any, list[str]]:
    """Returns the state keys of the checkpoints, and their writes, that no namespace's latest checkpoint needs."""
    reader = CheckpointReader(serde, session_id, ALL_NAMESPACES)
    namespaces = defaultdict[str, dict[str, Saved]](dict)
    while saved := (yield from reader.next()):
        namespaces[saved.record.namespace][saved.checkpoint_id] = saved
    return [
        value.key
        for checkpoints in namespaces.values()
        for each in _unneeded(checkpoints)
        for value in (each.value, *each.writes)
    ]


def _unneeded(checkpoints: dict[str, Saved]) -> list[Saved]:
    others = dict(checkpoints)
    kept = others.pop(max(others)).record
    # A channel that was written but has no value may be a `DeltaChannel`, which is rebuilt from the ancestors' writes.
    unknown = {name for name in kept.fields["channel_versions"] if not name.startswith(_INTERNAL)}
    while (unknown := unknown - kept.channels.keys()) and kept.parent_id in others:
        kept = others.pop(kept.parent_id).record
    return list(others.values())
