from wakeline_chassis.errors import Aborted, AlreadyExists, FailedPrecondition, NotFound


class SessionNotFound(NotFound):
    reason = "SESSION_NOT_FOUND"
    message = "No such session."


class CheckpointNotFound(NotFound):
    reason = "CHECKPOINT_NOT_FOUND"
    message = "The session has no such checkpoint."


class EntryNotFound(NotFound):
    reason = "ENTRY_NOT_FOUND"
    message = "The transcript has no such entry."


class ContentNotFound(NotFound):
    reason = "CONTENT_NOT_FOUND"
    message = "The session holds no such content."


class SessionExists(AlreadyExists):
    reason = "SESSION_EXISTS"
    message = "The session id was used for another session."


class SessionWasDeleted(AlreadyExists):
    reason = "SESSION_DELETED"
    message = "The session id belongs to a deleted session, and is never used again."


class AliasExists(AlreadyExists):
    reason = "ALIAS_EXISTS"
    message = "Another of the owner's sessions has this alias."


class EntryExists(AlreadyExists):
    reason = "ENTRY_EXISTS"
    message = "An entry id was used for other content, or in another append."


class RequestExists(AlreadyExists):
    reason = "REQUEST_EXISTS"
    message = "The request id was used for another change to this session."


class HeadMoved(Aborted):
    reason = "HEAD_MOVED"

    def __init__(self, expected: int | str, actual: int | str) -> None:
        super().__init__(f"The session's head is at {actual or 0}, not at {expected}.")


class SessionChanged(Aborted):
    reason = "ETAG_MISMATCH"
    message = "The session has changed since that etag was read."


class RevisionChanged(Aborted):
    reason = "REVISION_MISMATCH"

    def __init__(self, expected: int, actual: int) -> None:
        super().__init__(f"The session is at revision {actual}, not at {expected}.")


class TooManyOpenCalls(FailedPrecondition):
    reason = "TOO_MANY_OPEN_CALLS"

    def __init__(self, limit: int) -> None:
        super().__init__(f"At most {limit:,} tool calls may be without a result. Append their results first.")


class TooDeep(FailedPrecondition):
    reason = "TRANSCRIPT_TOO_DEEP"

    def __init__(self, limit: int) -> None:
        super().__init__(f"A transcript may have {limit:,} forks and rewinds. Export it and import it again.")


class BudgetTooSmall(FailedPrecondition):
    reason = "BUDGET_TOO_SMALL"

    def __init__(self, max_bytes: int) -> None:
        super().__init__(f"The instructions and the latest turn exceed {max_bytes:,} bytes, even when truncated.")


class SessionOfReplay(FailedPrecondition):
    reason = "SESSION_OF_REPLAY"
    message = "A replay's session cannot be forked, because it must be erased with its source. Fork the source instead."
