"""Prepares a reviewer's turn: starts the check, reads the pull request, and plans what each run is shown."""

import asyncio
import json
from datetime import UTC, datetime
from typing import NamedTuple

from wakeline.publisher.v1.policy_pb2 import Policy
from wakeline_runtime import prompts
from wakeline_runtime.agents.reviewer import first_request, grouping, submission, tool_schemas
from wakeline_runtime.agents.reviewer.plan import Change, Group, Plan
from wakeline_runtime.models.token_estimator import TokenEstimator
from wakeline_runtime.tools import publisher_tool_names as tools
from wakeline_runtime.tools.interface import ToolSpec
from wakeline_runtime.tools.publisher_client import REFUSALS, PublisherTools
from wakeline_runtime.transcript.entries import Briefing
from wakeline_runtime.turn.context import TurnContext

# About 45,000 tokens, however large the model's context is.
_MAX_REQUEST_BYTES = 176 * 2**10
_MIN_REQUEST_BYTES = 2000
# The rest of the model's context is left for what it reads.
_FIRST_REQUEST_SHARE = 0.7


class Prepared(NamedTuple):
    # None if the policy or the profile's mode leaves the model to work with the publisher's own tools.
    briefing: Briefing | None = None
    change: Change | None = None


async def prepare(turn: TurnContext, publisher: PublisherTools, *, input_tokens: int) -> Prepared:
    task, start, specs = publisher.attached_task, datetime.now(UTC), await turn.toolbox.specs()
    instructions, offered = prompts.instructions(turn.profile, prompts.REVIEW), {spec.name for spec in specs}
    if (tools.SUBMIT_REVIEW if task.expects_review else tools.COMMENT) not in offered:
        return Prepared()
    # An issue has no diff, and a reply in a finding's thread continues the session that holds it.
    if not task.expects_review and (not task.head_sha or turn.state.execution.source_session_id):
        plan = Plan(head_sha=task.head_sha, is_review=False)
        return Prepared(Briefing(instructions, _with_guide([], instructions), plan.to_json(), start))
    if tools.READ_PULL_REQUEST not in offered:
        return Prepared()
    if task.expects_review and tools.BEGIN_REVIEW in offered:
        await submission.start_check(publisher, task.head_sha)
    try:
        change = await submission.read_change(publisher)
    except REFUSALS:
        return Prepared()

    sent = [spec for spec in specs if turn.profile.instructions or spec.name not in tools.WRITES]
    request_bytes = _room(
        input_tokens,
        _with_guide([instructions.text, task.prompt], instructions),
        [*sent, tool_schemas.submit_review([])],
    )
    diff_bytes = int(request_bytes * first_request.DIFF_SHARE)
    groups, omitted = await asyncio.to_thread(grouping.split, change.files, diff_bytes)
    plan = Plan(
        head_sha=task.head_sha,
        is_review=task.expects_review,
        groups=groups if task.expects_review else groups[:1],
        omitted=omitted,
        is_truncated=change.overview.truncated,
        decisions=_decisions(change.overview.policy) if tools.FORMAL_REVIEW in offered else [],
        request_bytes=request_bytes,
    )
    return Prepared(await briefing(change, plan, instructions, start), change)


async def briefing(change: Change, plan: Plan, instructions: prompts.Prompt, start: datetime) -> Briefing:
    """Renders a run's first request. A run that leaves its groups to child runs is shown no diff."""
    shown = plan.groups[0] if len(plan.groups) == 1 else Group(parts=[])
    context = await asyncio.to_thread(first_request.render, change, shown, plan.request_bytes)
    return Briefing(instructions, _with_guide(context, instructions), plan.to_json(), start)


def _with_guide(texts: list[str], instructions: prompts.Prompt) -> list[str]:
    """Says how to read the texts, unless the instructions are the built-in ones, which say so."""
    return texts if instructions == prompts.REVIEW else [prompts.HOW_TO_READ + "".join(texts[:1]), *texts[1:]]


def _room(input_tokens: int, texts: list[str], specs: list[ToolSpec]) -> int:
    """Returns the bytes that the pull request may take in a first request that also holds these texts and tools."""
    schemas = [[spec.name, spec.description, dict(spec.parameters)] for spec in specs]
    room = TokenEstimator(input_tokens).max_request_bytes - len(
        json.dumps([texts, schemas], ensure_ascii=False).encode()
    )
    return min(max(int(room * _FIRST_REQUEST_SHARE), _MIN_REQUEST_BYTES), _MAX_REQUEST_BYTES)


def _decisions(policy: Policy) -> list[str]:
    return ["approve"] * policy.allow_approve + ["request_changes"] * policy.allow_request_changes
