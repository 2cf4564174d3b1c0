"""What LiteLLM's `otel` callback adds to OpenTelemetry's conventions."""

from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.conventions.base import Convention, Role

_USAGE = "metadata.usage_object"


def _prepare(span: Attributes) -> None:
    if span.get("litellm.cache_hit") is True:
        # LiteLLM answered from its own cache, and repeats the usage of the call that filled it.
        for key in [key for key in span if key == _USAGE or key.startswith("gen_ai.usage.")]:
            del span[key]
    elif isinstance(text := span.get(_USAGE), str):
        # It is a Python dict of numbers, as `str` prints it.
        span[_USAGE] = text.replace("'", '"').replace("None", "null")


CONVENTION = Convention(
    role=lambda span: Role.OTHER if span.get("litellm.cache_hit") is True else None,
    facts={"usage": [_USAGE]},
    prepare=_prepare,
)
