"""Identifies the subject of an erasure: one user, by a hash of their name, or a whole tenant."""

import hashlib

from wakeline_chassis.errors import FailedPrecondition

WHOLE_TENANT = ""
# Replaces an erased user's name on records that belong to the tenant and must stay.
ERASED_USER = "_erased"


class ErasureUnderWay(FailedPrecondition):
    """The caller's user or tenant is being erased. It is not retryable, as a retry would recreate the erased data."""

    reason = "ERASURE_UNDER_WAY"
    message = "This user or tenant is being erased. If `wakeline erase` was interrupted, run it again."


def subject_of(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()[:32] if user else WHOLE_TENANT


def covering(user: str) -> set[str]:
    """Returns the erasure subjects that cover this user's data: the user, and the whole tenant."""
    return {WHOLE_TENANT, subject_of(user)}
