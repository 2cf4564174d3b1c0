"""What OpenLIT adds to OpenTelemetry's conventions."""

from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.conventions.base import Convention

_TOTAL = "gen_ai.client.token.usage"


def _mend(span: Attributes, counts: dict[str, int]) -> None:
    """It passes on Gemini's output as it is: without the thinking."""
    if _TOTAL in span and counts.keys() >= {"output", "reasoning"}:
        provider = span.word("gen_ai.provider.name") or span.word("gen_ai.system")
        if "gemini" in provider or "vertex" in provider:
            counts["output"] += counts["reasoning"]


CONVENTION = Convention(
    facts={"total": [_TOTAL], "given": ["gen_ai.content.prompt"], "returned": ["gen_ai.content.completion"]},
    mend=_mend,
)
