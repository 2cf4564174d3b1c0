"""The reasons for which a replay stops, or skips a run. No message quotes a user, so erasure need not reach them."""

from wakeline.runtime.v1.execution_pb2 import ExecutionError


class Skipped(Exception):
    """A source run cannot be replayed."""

    def __init__(self, why: ExecutionError) -> None:
        super().__init__(why.message)
        self.why = why


def _why(reason: str, message: str) -> ExecutionError:
    return ExecutionError(reason=reason, message=message)


CANCELLED = _why("CANCELLED", "The replay was cancelled.")
COST_LIMIT = _why("COST_LIMIT", "The replay reached its cost limit.")
BUDGET_SPENT = _why("BUDGET_SPENT", "The rest of the tenant's daily budget is kept for other runs.")
PROFILE_CHANGED = _why("PROFILE_CHANGED", "The profile is gone, or no longer allows the replay's model or settings.")

SOURCE_ERASED = _why("SOURCE_ERASED", "The source run or its text was deleted.")
SOURCE_IS_REPLAY = _why("SOURCE_IS_REPLAY", "A replay made the source run. Replay the run that it repeats instead.")
SOURCE_IS_SUBRUN = _why("SOURCE_IS_SUBRUN", "The source run is a part of another run. Replay that one instead.")
SOURCE_NOT_ENDED = _why("SOURCE_NOT_ENDED", "The source run had not ended.")
SOURCE_INCOMPLETE = _why("SOURCE_INCOMPLETE", "Some of the source run's steps have not arrived, or were dropped.")
SOURCE_TOO_LARGE = _why("SOURCE_TOO_LARGE", "The source run's tool calls and results are too large to replay.")
REVIEW_INPUTS_MISSING = _why("REVIEW_NOT_REPLAYABLE", "The imported record has no review with its commits.")
PROFILE_CANNOT_REVIEW = _why("REVIEW_NOT_REPLAYABLE", "The profile's mode lacks the publisher's submit_review tool.")

INPUT_NOT_REACHED = _why("INPUT_NOT_RECORDED", "The source run ended before its prompt reached its session.")
INPUT_NOT_RECORDED = _why(
    "INPUT_NOT_RECORDED", "The record has no prompt and no messages. Turn on message content in the instrumentation."
)
INPUT_TRUNCATED = _why("INPUT_NOT_RECORDED", "The record has only the beginning of the source run's input.")
INPUT_UNREADABLE = _why("INPUT_UNSUPPORTED", "The recorded input has media, or a form that Wakeline cannot read.")
ATTACHMENT_UNSUPPORTED = _why("INPUT_UNSUPPORTED", "The prompt has an attachment that the model cannot be sent.")
