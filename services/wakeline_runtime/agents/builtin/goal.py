"""What a turn of the built-in agent has to achieve, which decides when its loop ends."""

from wakeline.publisher.v1.task_pb2 import TASK_STATUS_RUNNING
from wakeline_runtime import prompts
from wakeline_runtime.agents.builtin import reminders
from wakeline_runtime.agents.builtin.reminders import ReplyDefect
from wakeline_runtime.tools.publisher_client import PublisherTools
from wakeline_runtime.tools.publisher_tool_names import COMMENT, SUBMIT_REVIEW
from wakeline_runtime.turn.context import TurnContext


class Goal:
    """The goal of a turn that ends when the model answers in words. Subclasses also wait for a tool call."""

    # The name that the trajectory gives to the turn's model calls.
    stage = "work"

    def __init__(self, turn: TurnContext) -> None:
        self._turn = turn

    @property
    def instructions(self) -> prompts.Prompt | None:
        """The prompt that the runtime gave the model, or None if the session may have its own."""
        execution, profile = self._turn.state.execution, self._turn.profile
        are_ours = profile.instructions or (execution.makes_session and not execution.task_id)
        return prompts.instructions(profile, prompts.GENERAL) if are_ours else None

    @property
    def is_reached(self) -> bool:
        """Whether the work is done, so that a better last reply is not worth another model call."""
        return False

    @property
    def closing_message(self) -> str | None:
        """The turn's answer, if the runtime can end the turn without asking the model for one."""
        return None

    async def missing_call(self) -> ReplyDefect | None:
        """Returns what is wrong with a text-only reply if the turn must end with a tool call, and otherwise None."""
        return None

    async def invalid_answer(self, answer: str) -> ReplyDefect | None:
        """Returns the defect of an answer whose form is wrong."""
        return None

    async def on_context_cut(self) -> None:
        """Is called when the model is about to be sent only a part of the conversation."""


class TaskGoal(Goal):
    """The goal of a turn that has a publisher task: to submit a review, or to answer with a comment."""

    stage = "review"

    def __init__(self, turn: TurnContext, publisher: PublisherTools) -> None:
        super().__init__(turn)
        self._publisher = publisher

    @property
    def instructions(self) -> prompts.Prompt:
        return prompts.instructions(self._turn.profile, prompts.REVIEW_WITH_TOOLS)

    @property
    def is_reached(self) -> bool:
        return SUBMIT_REVIEW in self._turn.transcript.so_far.used_tools

    async def missing_call(self) -> ReplyDefect | None:
        turn = self._turn
        task = await turn.store.retry_on_outage(self._publisher.task)
        tool, defect = (SUBMIT_REVIEW, reminders.NO_REVIEW) if task.expects_review else (COMMENT, reminders.NO_COMMENT)
        # A task has a reason once the publisher has refused its tools, such as because the head has moved.
        is_waiting = task.status == TASK_STATUS_RUNNING and not task.reason
        is_offered = any(spec.name == tool for spec in await turn.toolbox.specs())
        return defect if is_waiting and is_offered and tool not in turn.transcript.so_far.used_tools else None
