"""Whom an erasure is about."""

import hashlib

from wakeline_chassis.errors import FailedPrecondition

WHOLE_TENANT = ""
# Stands in for an erased user on what is the tenant's, and must stay.
ERASED_USER = "_erased"


class ErasureUnderWay(FailedPrecondition):
    """Not an outage, because a caller that tried again would bring back what is being erased."""

    reason = "ERASURE_UNDER_WAY"
    message = "This user or tenant is being erased. If `wakeline erase` was interrupted, run it again."


def subject_of(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()[:32] if user else WHOLE_TENANT


def covering(user: str) -> set[str]:
    """The subjects whose erasure takes this user's data."""
    return {WHOLE_TENANT, subject_of(user)}
