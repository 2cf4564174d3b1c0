"""A rendered context."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wakeline.history.v1.rendering_pb2 import RenderingNote


@dataclass(frozen=True, slots=True)
class Context:
    json: str
    """An object whose fields go into the provider's request."""
    checkpoint_id: str
    """What was rendered. The same request with this checkpoint gives the same bytes again."""
    notes: Sequence["RenderingNote"]
    """What was added, cut, left out or rewritten."""

    def arguments(self) -> dict[str, Any]:
        """For a provider's SDK: `create(model=..., **context.arguments())`."""
        fields: dict[str, Any] = json.loads(self.json)
        return fields
