"""Decides whether a reply without tool calls ends the turn, and otherwise which reminder the model is sent."""

from typing import NamedTuple

from wakeline_runtime.errors import TurnFailed

# The most reminders in one turn. Consecutive malformed or incomplete replies have a lower limit.
MAX_REMINDERS = 8


class ReplyDefect(NamedTuple):
    """A reason why a model's reply cannot end the turn, with the reminder that asks the model to fix it."""

    reminder: str
    # How the turn fails if the reminders do not help. Without a reason, the model is reminded only once.
    reason: str = ""
    message: str = ""

    @property
    def is_tolerated(self) -> bool:
        return not self.reason

    @property
    def failure(self) -> TurnFailed:
        return TurnFailed(self.reason, self.message)


CUT_OFF = ReplyDefect(
    reminder="Your reply was cut off at the output limit. Think less, and give the whole reply again, shorter.",
    reason="MODEL_ANSWER_CUT_OFF",
    message="The provider kept cutting the model's reply off. Raise max_output_tokens, or lower the reasoning effort.",
)
EMPTY = ReplyDefect(
    reminder="Your reply was empty. Go on with your work: call a tool, or give your answer.",
    reason="MODEL_EMPTY_REPLY",
    message="The model's replies stayed empty. Try again, or choose another model.",
)
NO_REVIEW = ReplyDefect(
    reminder="No review has been submitted, and words alone publish nothing. Finish reading, then call submit_review.",
    reason="MODEL_NO_REVIEW",
    message="The model kept answering in words, and never called submit_review."
    " Choose a model that can call tools, and start its server with tool calls turned on.",
)
# This never fails the turn, because a profile may have reasons not to comment.
NO_COMMENT = ReplyDefect(
    reminder="Your answer has not reached GitHub. If it should, post it with the comment tool, as your final answer."
)


def find_defect(answer: str, *, was_cut_off: bool) -> ReplyDefect | None:
    if was_cut_off:
        return CUT_OFF
    return None if answer.strip() else EMPTY
