"""The span conventions, in order of precedence. A span may follow several, and the first to give a value wins."""

from wakeline_trajectory.otlp.conventions import genai_extensions as extensions
from wakeline_trajectory.otlp.conventions.frameworks import HAYSTACK, LLAMAINDEX, VERCEL
from wakeline_trajectory.otlp.conventions.genai import GENAI
from wakeline_trajectory.otlp.conventions.tracing_platforms import LAMINAR, LANGFUSE, LANGSMITH, MLFLOW, OPENINFERENCE

# The conventions before GENAI also write its attributes, but not always with its meanings.
CONVENTIONS = (
    *(VERCEL, OPENINFERENCE, LANGSMITH, extensions.LITELLM, extensions.LOGFIRE),
    GENAI,
    *(extensions.OPENLLMETRY, extensions.OPENLIT, extensions.ADK, LANGFUSE, MLFLOW, HAYSTACK, LLAMAINDEX),
    *(extensions.MASTRA, extensions.AGENTOPS, LAMINAR),
)
