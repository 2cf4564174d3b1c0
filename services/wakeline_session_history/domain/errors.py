from wakeline_chassis.errors import Aborted, AlreadyExists, NotFound


class SessionNotFound(NotFound):
    reason = "SESSION_NOT_FOUND"
    message = "No such session."


class ContentNotFound(NotFound):
    reason = "CONTENT_NOT_FOUND"
    message = "The session holds no such content."


class SessionExists(AlreadyExists):
    reason = "SESSION_EXISTS"
    message = "The session id was used for another session."


class EntryExists(AlreadyExists):
    reason = "ENTRY_EXISTS"
    message = "An entry id was used for other content, or in another append."


class HeadMoved(Aborted):
    reason = "HEAD_MOVED"

    def __init__(self, expected: int, actual: int) -> None:
        super().__init__(f"The session's head is at {actual}, not at {expected}.")
