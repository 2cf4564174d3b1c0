"""The goal of a turn that has a result schema: an answer that matches it."""

from wakeline_runtime.agents.builtin.goal import Goal
from wakeline_runtime.agents.builtin.reminders import ReplyDefect
from wakeline_runtime.results.answer_format import RESULT_INVALID, failure_message, repair_request
from wakeline_runtime.results.validator import ResultValidator
from wakeline_runtime.turn.context import TurnContext


class ResultGoal(Goal):
    def __init__(self, turn: TurnContext, validator: ResultValidator) -> None:
        super().__init__(turn)
        self._validator = validator

    async def invalid_answer(self, answer: str) -> ReplyDefect | None:
        tenant, schema = self._turn.store.lease.tenant, self._turn.state.run.result_schema
        problems = await self._validator.problems(tenant, schema, answer)
        return ReplyDefect(repair_request(problems), RESULT_INVALID, failure_message(problems)) if problems else None
