"""The console's error pages: each says why a page cannot be shown, and what the visitor can do about it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

import wakeline
from wakeline_chassis.errors import DomainError
from wakeline_chassis.services import SERVICES


class PageError(DomainError):
    status = reason = "INTERNAL"
    http_status: ClassVar[int] = 500
    title: ClassVar[str] = "Something went wrong"
    advice: ClassVar[str] = "Try again. If it keeps happening, look for this error in the services' logs."


class SignInNeeded(PageError):
    status = reason = "UNAUTHENTICATED"
    http_status = 401
    title = "Sign in"
    advice = "Sign in again through your organization's proxy, which must forward your token to the console."


class Forbidden(PageError):
    status = reason = "PERMISSION_DENIED"
    http_status = 403
    title = "This is for operators"
    advice = "Ask an operator of your tenant."


class ForgedForm(Forbidden):
    reason = "FORM_NOT_TRUSTED"
    title = "The form was not accepted"
    message = "It did not come from a page of this console, or that page is too old."
    advice = "Load the page again, and send the form from there."


class PageNotFound(PageError):
    status = reason = "NOT_FOUND"
    http_status = 404
    title = "Nothing here"
    advice = "It may have been deleted, or belong to someone else. Check the link, and who you are signed in as."


class BadRequest(PageError):
    status = reason = "INVALID_ARGUMENT"
    http_status = 400
    title = "That request is not valid"
    advice = "Go back and change it."


class Conflict(PageError):
    status = reason = "FAILED_PRECONDITION"
    http_status = 409
    title = "That cannot be done now"
    advice = "Load the page again to see how things stand."


class LimitReached(PageError):
    status = reason = "RESOURCE_EXHAUSTED"
    http_status = 429
    title = "A limit was reached"
    advice = "Wait a moment, and try again."


class ServiceDown(PageError):
    status = reason = "UNAVAILABLE"
    http_status = 503
    title = "A service is not answering"
    advice = "Try again in a moment. Pages that do not need it still work. `wakeline doctor` looks for the cause."


_PAGE_ERRORS: dict[type[wakeline.WakelineError], type[PageError]] = {
    wakeline.Unauthenticated: SignInNeeded,
    wakeline.PermissionDenied: Forbidden,
    wakeline.NotFound: PageNotFound,
    wakeline.InvalidArgument: BadRequest,
    wakeline.AlreadyExists: Conflict,
    wakeline.Aborted: Conflict,
    wakeline.FailedPrecondition: Conflict,
    wakeline.ResourceExhausted: LimitReached,
    wakeline.Unavailable: ServiceDown,
    wakeline.DeadlineExceeded: ServiceDown,
}


def page_error(error: wakeline.WakelineError) -> PageError:
    """Returns the `PageError` that matches an error from a service."""
    if isinstance(error, wakeline.ConfigurationError):
        raise error  # It is the console's own fault, and its message names files on the server.
    service = error.message.partition(":")[0]
    # gRPC's own message names internal addresses, which a visitor must not see.
    message = f"The {service} service did not answer." if service in SERVICES else error.message
    return _PAGE_ERRORS.get(type(error), PageError)(message)


@contextmanager
def as_page_errors() -> Iterator[None]:
    try:
        yield
    except wakeline.WakelineError as error:
        raise page_error(error) from None
