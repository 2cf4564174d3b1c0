"""The goal of a reviewer's run: one accepted call of the tool that hands in its work."""

from wakeline_runtime import prompts
from wakeline_runtime.agents.builtin import reminders
from wakeline_runtime.agents.builtin.goal import Goal
from wakeline_runtime.agents.builtin.reminders import ReplyDefect
from wakeline_runtime.tools.publisher_tool_names import COMMENT, SUBMIT_REVIEW, SUBMIT_VERDICTS
from wakeline_runtime.transcript.entries import input_cut_entry
from wakeline_runtime.turn.context import TurnContext

_DEFECTS = {
    SUBMIT_REVIEW: reminders.NO_REVIEW,
    COMMENT: reminders.NO_COMMENT,
    SUBMIT_VERDICTS: reminders.NO_REVIEW._replace(
        reminder=f"Words alone decide nothing. Call {SUBMIT_VERDICTS}.",
        message=f"The model kept answering in words, and never called {SUBMIT_VERDICTS}.",
    ),
}


class FinalCallGoal(Goal):
    def __init__(self, turn: TurnContext, tool: str, instructions: prompts.Prompt, *, ends_turn: bool) -> None:
        """If `ends_turn` is false, the model may go on after its call, until it answers in words."""
        super().__init__(turn)
        self.stage = "second-pass" if tool == SUBMIT_VERDICTS else "review"
        self._tool = tool
        self._instructions = instructions
        self._ends_turn = ends_turn

    @property
    def instructions(self) -> prompts.Prompt:
        return self._instructions

    @property
    def is_reached(self) -> bool:
        return self._tool in self._turn.transcript.so_far.used_tools

    @property
    def closing_message(self) -> str | None:
        return self._turn.transcript.so_far.used_tools.get(self._tool) if self._ends_turn else None

    async def missing_call(self) -> ReplyDefect | None:
        is_offered = any(spec.name == self._tool for spec in await self._turn.toolbox.specs())
        return _DEFECTS[self._tool] if is_offered else None

    async def on_context_cut(self) -> None:
        """Notes in the session that the model never saw its whole input, so that no replica claims that it did."""
        transcript = self._turn.transcript
        if not (transcript.so_far.has_replied or transcript.so_far.was_input_cut):
            await transcript.append([input_cut_entry(transcript.state.run)])
