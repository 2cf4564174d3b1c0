"""What Mastra adds to OpenTelemetry's conventions. A model's answer is on the step around its call."""

from wakeline_trajectory.otlp.conventions.base import Convention

_TYPES = ("agent_run", "model_generation", "model_step", "workflow_run", "workflow_step")

CONVENTION = Convention(
    facts={
        "given": [f"mastra.{kind}.input" for kind in _TYPES],
        "returned": [f"mastra.{kind}.output" for kind in _TYPES],
    }
)
