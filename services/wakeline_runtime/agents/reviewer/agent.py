"""Runs the built-in agent's turn on a task: an answer, a review, or a review of a large change in child runs."""

import asyncio
import functools
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from wakeline.publisher.v1.assessment_pb2 import FindingOrigin
from wakeline_runtime import prompts
from wakeline_runtime.agents.builtin.goal import TaskGoal
from wakeline_runtime.agents.reviewer import (
    assessments,
    first_request,
    preparation,
    second_pass,
    submission,
    tool_schemas,
    toolset,
)
from wakeline_runtime.agents.reviewer.assessments import Review
from wakeline_runtime.agents.reviewer.plan import Change, Plan
from wakeline_runtime.agents.reviewer.runs import ReviewRuns, why_unfinished
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.store.records import TurnResult, completed
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.tools.publisher_client import PublisherTools
from wakeline_runtime.tools.publisher_tool_names import SUBMIT_REVIEW
from wakeline_runtime.transcript import trajectory_steps
from wakeline_runtime.transcript.entries import Briefing, model_call_id
from wakeline_runtime.turn.context import TurnContext
from wakeline_runtime.turn.session_setup import open_turn

MAX_CONCURRENT_GROUPS = 4

_CONTEXT_OVERSTATED = "the model's context is too small for the request"
# A reply to a finding continues the parent's session, whose last message lists this many of the merged findings.
_FINDINGS_IN_ANSWER = 30


class Reviewer:
    """One turn on a task. Each step starts from the session and the database, so any replica can resume it."""

    def __init__(self, runs: ReviewRuns, publisher: PublisherTools) -> None:
        self._runs = runs
        self._turn = runs.root
        self._publisher = publisher
        self._instructions = prompts.instructions(runs.root.profile, prompts.REVIEW)
        self._change: Change | None = None
        self._reading_change = asyncio.Lock()

    async def run(self) -> TurnResult:
        runs, turn = self._runs, self._turn
        if turn.is_taken_over:
            await runs.children.load_usage(turn)
        else:
            input_tokens = runs.backend.settings_for(turn.state.run).input_tokens
            briefing, self._change = await preparation.prepare(turn, self._publisher, input_tokens=input_tokens)
            await open_turn(turn.transcript, runs.agents, turn.profile, briefing)
        if not turn.transcript.so_far.plan:
            return await runs.loop(turn, TaskGoal(turn, self._publisher))
        plan = Plan.model_validate_json(turn.transcript.so_far.plan)
        self._publisher.use_text_results()
        if len(plan.groups) > 1:
            return await self._review_in_groups(plan)
        self._change = None
        return await (self._review(turn) if plan.is_review else self._answer_question())

    async def _answer_question(self) -> TurnResult:
        async def post(arguments: Mapping[str, Any]) -> ToolResult:
            body = tool_schemas.parse(tool_schemas.CommentArguments, arguments).body
            return ToolResult(await submission.answer(self._publisher, body))

        if self._turn.profile.instructions:
            return await self._runs.loop(self._turn, TaskGoal(self._turn, self._publisher))
        final = toolset.FinalTool(tool_schemas.COMMENT_SPEC, post)
        return await self._runs.until_final_call(self._turn, final, toolset.reads, self._instructions)

    async def _review(self, turn: TurnContext) -> TurnResult:
        """Reviews the only group of a run's plan: the whole change, or in a child run a part of it."""
        plan = Plan.model_validate_json(turn.transcript.so_far.plan)
        # Such a profile is offered the publisher's own tool for a formal review.
        if turn.profile.instructions and not turn.state.execution.is_child:
            plan = plan.model_copy(update={"decisions": []})
        accept = functools.partial(self._accept_review, turn, plan)
        final = toolset.FinalTool(tool_schemas.submit_review(plan.decisions), accept)
        return await self._runs.until_final_call(turn, final, toolset.reads_code, self._instructions)

    async def _accept_review(self, turn: TurnContext, plan: Plan, arguments: Mapping[str, Any]) -> ToolResult:
        so_far, is_child = turn.transcript.so_far, turn.state.execution.is_child
        origin = FindingOrigin(
            run_id=turn.state.run.run_id, call_id=model_call_id(next(iter(so_far.open_calls.values())))
        )
        review = assessments.from_arguments(
            tool_schemas.parse_review(arguments),
            plan,
            origin,
            unseen_because=_CONTEXT_OVERSTATED if so_far.was_input_cut else "",
        )
        if is_child or turn.profile.second_pass:
            review = await submission.validate(self._publisher, plan.head_sha, review)
        if turn.profile.second_pass:
            review = await second_pass.without_refuted(self._runs, turn, review)
        if is_child:
            return ToolResult("The review of this group is accepted.", data=review.to_json())
        return ToolResult(await submission.submit(self._publisher, plan.head_sha, review))

    async def _review_in_groups(self, plan: Plan) -> TurnResult:
        turn, slots = self._turn, asyncio.Semaphore(MAX_CONCURRENT_GROUPS)
        if (answer := turn.transcript.so_far.answer) is not None:
            return completed(answer)
        errors: list[Exception] = []

        async def review_group(index: int) -> str | TurnFailed:
            # After an error, the groups under way finish, so that the replica that resumes need not pay for them again.
            async with slots:
                try:
                    return "" if errors else await self._review_group(plan, index)
                except Exception as error:
                    errors.append(error)
                    return ""

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(review_group(index)) for index in range(len(plan.groups))]
        if errors:
            raise errors[0]
        outcomes = [task.result() for task in tasks]
        if len(failures := [each for each in outcomes if isinstance(each, TurnFailed)]) == len(outcomes):
            raise failures[0]
        reviews = [Review.from_json(each) if isinstance(each, str) else why_unfinished(each) for each in outcomes]
        return await self._submit_merged(plan, assessments.merge(plan, reviews))

    async def _review_group(self, plan: Plan, index: int) -> str | TurnFailed:
        own = plan.model_copy(update={"groups": [plan.groups[index]], "omitted": {}, "is_truncated": False})

        async def brief() -> Briefing:
            start = datetime.now(UTC)
            async with self._reading_change:
                self._change = self._change or await submission.read_change(self._publisher)
            return await preparation.briefing(self._change, own, self._instructions, start)

        prompt = f"{self._publisher.attached_task.prompt}\n\n{prompts.ONE_GROUP}"
        return await self._runs.child(self._turn, f"group-{index + 1}", prompt, brief, self._review)

    async def _submit_merged(self, plan: Plan, review: Review) -> TurnResult:
        start, assessment = datetime.now(UTC), review.assessment
        outcome = await submission.submit(self._publisher, plan.head_sha, review)
        self._turn.state.record_steps(trajectory_steps.runtime_call(SUBMIT_REVIEW, start, outcome))
        findings = map(first_request.finding_text, assessment.findings[:_FINDINGS_IN_ANSWER])
        answer = "\n\n".join([outcome, assessment.summary, *findings])
        await self._turn.transcript.append_answer(answer)
        return completed(answer)
