"""Why a page cannot be shown, and what the visitor can do about it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

import wakeline
from wakeline_chassis.errors import DomainError
from wakeline_chassis.services import SERVICES


class Problem(DomainError):
    status = reason = "INTERNAL"
    http_status: ClassVar[int] = 500
    title: ClassVar[str] = "Something went wrong"
    advice: ClassVar[str] = "Try again. If it keeps happening, look for this error in the services' logs."


class SignInNeeded(Problem):
    status = reason = "UNAUTHENTICATED"
    http_status = 401
    title = "Sign in"
    advice = "Sign in again through your organization's proxy, which must forward your token to the console."


class Forbidden(Problem):
    status = reason = "PERMISSION_DENIED"
    http_status = 403
    title = "This is for operators"
    advice = "Ask an operator of your tenant."


class Forged(Forbidden):
    reason = "FORM_NOT_TRUSTED"
    title = "The form was not accepted"
    message = "It did not come from a page of this console, or that page is too old."
    advice = "Load the page again, and send the form from there."


class Missing(Problem):
    status = reason = "NOT_FOUND"
    http_status = 404
    title = "Nothing here"
    advice = "It may have been deleted, or belong to someone else. Check the link, and who you are signed in as."


class BadRequest(Problem):
    status = reason = "INVALID_ARGUMENT"
    http_status = 400
    title = "That request is not valid"
    advice = "Go back and change it."


class Conflict(Problem):
    status = reason = "FAILED_PRECONDITION"
    http_status = 409
    title = "That cannot be done now"
    advice = "Load the page again to see how things stand."


class Busy(Problem):
    status = reason = "RESOURCE_EXHAUSTED"
    http_status = 429
    title = "A limit was reached"
    advice = "Wait a moment, and try again."


class Down(Problem):
    status = reason = "UNAVAILABLE"
    http_status = 503
    title = "A service is not answering"
    advice = "Try again in a moment. Pages that do not need it still work. `wakeline doctor` looks for the cause."


_PROBLEMS: dict[type[wakeline.WakelineError], type[Problem]] = {
    wakeline.Unauthenticated: SignInNeeded,
    wakeline.PermissionDenied: Forbidden,
    wakeline.NotFound: Missing,
    wakeline.InvalidArgument: BadRequest,
    wakeline.AlreadyExists: Conflict,
    wakeline.Aborted: Conflict,
    wakeline.FailedPrecondition: Conflict,
    wakeline.ResourceExhausted: Busy,
    wakeline.Unavailable: Down,
    wakeline.DeadlineExceeded: Down,
}


@contextmanager
def retold() -> Iterator[None]:
    """Turns a service's refusal into a `Problem`."""
    try:
        yield
    except wakeline.ConfigurationError:
        raise  # The console's own fault, in words that name its files.
    except wakeline.WakelineError as error:
        problem = _PROBLEMS.get(type(error), Problem)
        service = error.message.partition(":")[0]
        # The transport's own words name addresses that are no business of a visitor's.
        raise problem(f"The {service} service did not answer." if service in SERVICES else error.message) from None
