"""What keeps an export that is small on the wire from taking minutes, or gigabytes, once it is read."""

from wakeline_chassis.http import BodyTooLarge
from wakeline_trajectory.otlp.signals import Signal

_MAX_ITEMS = 50_000
_MAX_ORIGIN_BYTES = 128 * 2**20


def check_items(signal: Signal, count: int) -> None:
    if count > _MAX_ITEMS:
        raise BodyTooLarge(f"An export may have {_MAX_ITEMS:,} {signal.item}s.")


def check_origins(size: int) -> None:
    """A resource is sent once, but any of its spans may begin a run, and each run stores it."""
    if size > _MAX_ORIGIN_BYTES:
        raise BodyTooLarge(f"Resources and scopes, counted once for each span, may have {_MAX_ORIGIN_BYTES:,} bytes.")
