"""Has child runs try to refute a review's findings. They see the same diff, but none of the first pass's reasoning."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline_runtime import prompts
from wakeline_runtime.agents.reviewer import assessments, first_request, tool_schemas, toolset
from wakeline_runtime.agents.reviewer.assessments import Review
from wakeline_runtime.agents.reviewer.runs import ReviewRuns, why_unfinished
from wakeline_runtime.agents.reviewer.tool_schemas import InvalidArguments, VerdictArguments
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.store.records import TurnResult
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.transcript.entries import Briefing
from wakeline_runtime.turn.context import TurnContext

_FINDINGS_PER_RUN = 10


async def without_refuted(runs: ReviewRuns, turn: TurnContext, review: Review) -> Review:
    """Returns a review without the findings that were refuted. Those that could not be checked are kept."""
    findings, refuted, limitations = review.assessment.findings, set[str](), list[str]()
    for start in range(0, len(findings), _FINDINGS_PER_RUN):
        batch = findings[start : start + _FINDINGS_PER_RUN]
        outcome = await _check(runs, turn, batch)
        if isinstance(outcome, TurnFailed):
            limitations.append(f"Some findings had no second pass, because {why_unfinished(outcome)}.")
        else:
            refuted |= {each.key for each in VerdictArguments.model_validate_json(outcome).verdicts if not each.holds}
    return assessments.without_refuted(review, refuted, limitations)


async def _check(runs: ReviewRuns, parent: TurnContext, findings: Sequence[Finding]) -> str | TurnFailed:
    prompt = "\n".join(["# Findings to check", *map(first_request.finding_text, findings)])
    keys = sorted(finding.key for finding in findings)

    async def accept(arguments: Mapping[str, Any]) -> ToolResult:
        given = tool_schemas.parse(VerdictArguments, arguments)
        if sorted(verdict.key for verdict in given.verdicts) != keys:
            raise InvalidArguments(f"There must be one verdict for each of these keys: {', '.join(keys)}.")
        held = sum(verdict.holds for verdict in given.verdicts)
        return ToolResult(f"{held} of {len(keys)} findings hold.", data=given.model_dump_json())

    async def brief() -> Briefing:
        return Briefing(prompts.SECOND_PASS, parent.transcript.so_far.context, "{}", datetime.now(UTC))

    async def judge(turn: TurnContext) -> TurnResult:
        final = toolset.FinalTool(tool_schemas.VERDICTS_SPEC, accept)
        return await runs.until_final_call(turn, final, toolset.reads_code, prompts.SECOND_PASS)

    # The name follows from the findings, so a submission that is repeated after a crash finds the same run.
    name = f"second-pass-{hashlib.sha256(prompt.encode()).hexdigest()[:8]}"
    return await runs.child(parent, name, prompt, brief, judge)
