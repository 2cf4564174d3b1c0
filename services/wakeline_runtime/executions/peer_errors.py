"""Translates the errors of calls to other services into the runtime's own."""

from collections.abc import Awaitable
from typing import TypeVar

import wakeline
from wakeline_chassis.errors import NotFound, Overloaded
from wakeline_chassis.retry import OUTAGE_ERRORS
from wakeline_chassis.services import Service
from wakeline_runtime import errors

T = TypeVar("T")


async def call_peer(service: Service, call: Awaitable[T], missing: type[NotFound]) -> T:
    """Awaits another service's response during an RPC. Raises `missing` if that service answers NOT_FOUND."""
    try:
        return await call
    except wakeline.NotFound:
        raise missing from None
    except OUTAGE_ERRORS as error:
        if isinstance(error, wakeline.ResourceExhausted) and error.retry_after is not None:
            # A tenant's rate limit is not an outage. Pass it on, so that the caller's client waits and retries.
            raise Overloaded(error.message, retry_after=error.retry_after) from error
        raise errors.PeerUnavailable(service.name) from error
