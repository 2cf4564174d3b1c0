"""The errors that the publisher's API returns, each with its stable reason code."""

from wakeline_chassis.errors import (
    Aborted,
    AlreadyExists,
    FailedPrecondition,
    NotFound,
    PermissionDenied,
    Unauthenticated,
)


class ConnectionNotFound(NotFound):
    reason = "CONNECTION_NOT_FOUND"
    message = "No such connection."


class DeliveryNotFound(NotFound):
    reason = "DELIVERY_NOT_FOUND"
    message = "No such delivery."


class TaskNotFound(NotFound):
    reason = "TASK_NOT_FOUND"
    message = "No such task."


class PublicationNotFound(NotFound):
    reason = "PUBLICATION_NOT_FOUND"
    message = "No such publication."


class ReplayedReviewNotFound(NotFound):
    reason = "REPLAYED_REVIEW_NOT_FOUND"
    message = "No replay has submitted a review as that run."


class FileNotFound(NotFound):
    reason = "FILE_NOT_FOUND"
    message = "No file has that path on that side. A renamed file has its previous path at the base."


class ConnectionExists(AlreadyExists):
    reason = "CONNECTION_EXISTS"
    message = "The connection id was used for another connection."


class InstallationBound(AlreadyExists):
    reason = "INSTALLATION_BOUND"
    message = "The installation is already bound to a connection."


class AccountLinked(AlreadyExists):
    reason = "ACCOUNT_LINKED"
    message = "The GitHub account is already linked to another user."


class RunExists(AlreadyExists):
    reason = "RUN_EXISTS"
    message = "The run id was used for another task."


class AssessmentExists(AlreadyExists):
    reason = "ASSESSMENT_EXISTS"
    message = "This run has already submitted another assessment, which cannot be changed."


class ConnectionChanged(Aborted):
    reason = "ETAG_MISMATCH"
    message = "The connection has changed since that etag was read."


class PermissionsMissing(FailedPrecondition):
    reason = "PERMISSIONS_MISSING"


class TaskTaken(FailedPrecondition):
    reason = "TASK_TAKEN"
    message = "The task belongs to another run."


class TaskEnded(FailedPrecondition):
    reason = "TASK_ENDED"
    message = "The task is over. Stop: nothing more can be published for it."


class StaleHead(FailedPrecondition):
    reason = "STALE_HEAD"
    message = "The pull request has a newer head or base, which gets a review of its own. Stop: this one is over."


class ReviewNotReplayable(FailedPrecondition):
    reason = "REVIEW_NOT_REPLAYABLE"


class CommitsGone(FailedPrecondition):
    reason = "COMMITS_GONE"
    message = "GitHub no longer has the commits that were reviewed, as can happen after a force push."


class FileTooLarge(FailedPrecondition):
    reason = "FILE_TOO_LARGE"


class RepositoryNotReady(FailedPrecondition):
    reason = "REPOSITORY_NOT_READY"
    message = "The repository is still being downloaded. Files can be read meanwhile, and a later search may work."


class RunTokenInvalid(Unauthenticated):
    reason = "RUN_TOKEN_INVALID"
    message = "The run token is unknown, replaced or expired, or its run has ended."


class SignatureInvalid(Unauthenticated):
    reason = "SIGNATURE_INVALID"
    message = "The webhook's signature matches no connected installation."


class ReviewerNotFound(NotFound):
    reason = "REVIEWER_NOT_FOUND"
    message = "The connection has no such reviewer."


class RepositoryNotFound(NotFound):
    reason = "REPOSITORY_NOT_FOUND"
    message = "No active connection has that repository enabled, or it has no pull request with that number."


class ApprovalNotFound(NotFound):
    reason = "APPROVAL_NOT_FOUND"
    message = "No such approval."


class CommentNotFound(NotFound):
    reason = "COMMENT_NOT_FOUND"
    message = "This run has posted no comment with that key."


class RequestExists(AlreadyExists):
    reason = "REQUEST_EXISTS"
    message = "The request id was used for another request."


class KeyExists(AlreadyExists):
    reason = "KEY_EXISTS"
    message = "The key was used with other content. Use a new key."


class AuthorizationChanged(FailedPrecondition):
    reason = "AUTHORIZATION_CHANGED"


class Superseded(FailedPrecondition):
    reason = "SUPERSEDED"
    message = "A later run of this reviewer has submitted an assessment. Stop: this one is over."


class ToolNotAllowed(PermissionDenied):
    reason = "TOOL_NOT_ALLOWED"


class ApprovalRequired(FailedPrecondition):
    reason = "APPROVAL_REQUIRED"
    message = "An operator must approve this exact call first. Go on without it, or repeat it later."


class ApprovalRejected(FailedPrecondition):
    reason = "APPROVAL_REJECTED"
    message = "An operator rejected this call."


class AssessmentRequired(FailedPrecondition):
    reason = "ASSESSMENT_REQUIRED"
    message = "Submit a complete assessment of this head first."


class NotAdmitted(FailedPrecondition):
    reason = "NOT_ADMITTED"


class PublicationEnded(FailedPrecondition):
    reason = "PUBLICATION_ENDED"


class TooManyWrites(FailedPrecondition):
    reason = "TOO_MANY_WRITES"
