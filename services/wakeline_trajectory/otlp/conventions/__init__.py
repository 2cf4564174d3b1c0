"""One file for each convention. A span may follow several, and the first to say something is believed."""

from wakeline_trajectory.otlp.conventions import (
    adk,
    agentops,
    genai,
    haystack,
    laminar,
    langfuse,
    langsmith,
    litellm,
    llamaindex,
    logfire,
    mastra,
    mlflow,
    openinference,
    openlit,
    openllmetry,
    vercel,
)
from wakeline_trajectory.otlp.conventions.base import Convention

# Those before `genai` also write its attributes, but not always with its meanings.
_IN_ORDER = (
    *(vercel, openinference, langsmith, litellm, logfire),
    genai,
    *(openllmetry, openlit, adk, langfuse, mlflow, haystack, llamaindex, mastra, agentops, laminar),
)
CONVENTIONS: tuple[Convention, ...] = tuple(module.CONVENTION for module in _IN_ORDER)
