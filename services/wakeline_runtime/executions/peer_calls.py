"""Asks the other services."""

from collections.abc import Awaitable
from typing import TypeVar

import wakeline
from wakeline_chassis.errors import NotFound, Overloaded
from wakeline_chassis.retry import OUTAGE_ERRORS
from wakeline_chassis.services import Service
from wakeline_runtime import errors

T = TypeVar("T")


async def call_peer(service: Service, call: Awaitable[T], missing: type[NotFound]) -> T:
    """Another service's answer, for a caller who is waiting for ours."""
    try:
        return await call
    except wakeline.NotFound:
        raise missing from None
    except OUTAGE_ERRORS as error:
        if isinstance(error, wakeline.ResourceExhausted) and error.retry_after is not None:
            # The tenant's limit there is no outage. Passed on, it makes the caller's client wait.
            raise Overloaded(error.message, retry_after=error.retry_after) from error
        raise errors.PeerUnavailable(service.name) from error
