"""Forks a session and launches an agent on the fork, for the forms that do both."""

import copy
import uuid

from wakeline.history.v1.service_pb2 import ForkSessionRequest
from wakeline.runtime.v1.service_pb2 import LaunchRequest
from wakeline_console.web.request_context import RequestContext


async def fork_and_launch(ctx: RequestContext, fork: ForkSessionRequest, launch: LaunchRequest) -> None:
    """Has the runtime check the launch against the source session first, so that a refusal leaves no fork behind.

    If a service goes down between the fork and the launch, sending the form again uses the same fork.
    """
    trial = copy.copy(launch)
    trial.execution_id, trial.session_id, trial.validate_only = uuid.uuid4().hex, fork.source_session_id, True
    await ctx.client.runtime.Launch(trial)
    await ctx.client.history.ForkSession(fork)
    await ctx.client.runtime.Launch(launch)
