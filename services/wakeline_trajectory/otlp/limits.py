"""What keeps an export that is small on the wire from taking minutes, or gigabytes, once it is read."""

from wakeline_chassis.http import BodyTooLarge

_MAX_SPANS = 50_000
_MAX_ORIGIN_BYTES = 128 * 2**20


def check_spans(count: int) -> None:
    if count > _MAX_SPANS:
        raise BodyTooLarge(f"An export may have {_MAX_SPANS:,} spans.")


def check_origins(size: int) -> None:
    """A resource is sent once, but any of its spans may begin a run, and each run stores it."""
    if size > _MAX_ORIGIN_BYTES:
        raise BodyTooLarge(f"Resources and scopes, counted once for each span, may have {_MAX_ORIGIN_BYTES:,} bytes.")
