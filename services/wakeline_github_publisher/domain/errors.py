from wakeline_chassis.errors import Aborted, AlreadyExists, FailedPrecondition, NotFound, Unauthenticated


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


class TaskClosed(FailedPrecondition):
    reason = "TASK_CLOSED"
    message = "The task is over. Stop: nothing more can be published for it."


class StaleHead(FailedPrecondition):
    reason = "STALE_HEAD"
    message = "The pull request has a newer head, which gets a review of its own. Stop: this one is over."


class FileTooLarge(FailedPrecondition):
    reason = "FILE_TOO_LARGE"


class RunTokenInvalid(Unauthenticated):
    reason = "RUN_TOKEN_INVALID"
    message = "The run token is unknown, replaced or expired, or its run has ended."


class SignatureInvalid(Unauthenticated):
    reason = "SIGNATURE_INVALID"
    message = "The signature is not that of a connected installation."
