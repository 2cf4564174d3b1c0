"""What a configured MCP server is told about each call, in the request's `_meta`, which no model or agent writes."""

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class CallOrigin:
    """The run on whose behalf tools are called."""

    tenant: str
    owner: str
    execution_id: str
    session_id: str
    run_id: str
    # The trace context of the request that queued the turn. Empty if that request had none.
    input_traceparent: str
    replay_id: str = ""

    def meta(self, call_id: str) -> dict[str, str]:
        return {
            "wakeline/tenant": self.tenant,
            "wakeline/owner": self.owner,
            "wakeline/execution-id": self.execution_id,
            "wakeline/session-id": self.session_id,
            "wakeline/run-id": self.run_id,
            "wakeline/call-id": call_id,
            "traceparent": self.traceparent,
            **({"wakeline/replay-id": self.replay_id} if self.replay_id else {}),
        }

    @property
    def traceparent(self) -> str:
        """The input's trace context, or else one that all calls of the run share."""
        # The run's id is not used as it is, because a trace that is sent to Wakeline becomes a run with the trace's id.
        derived = hashlib.sha256(self.run_id.encode()).hexdigest()
        return self.input_traceparent or f"00-{derived[:32]}-{derived[32:48]}-01"
