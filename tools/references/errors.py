"""Generates the reference page of error reasons."""

from tools.references.import_modules import CHASSIS, modules
from tools.references.markdown import Blocks, table
from wakeline_chassis.errors import DomainError
from wakeline_chassis.services import SERVICES

_INTRODUCTION = """\
An error's details have a `google.rpc.ErrorInfo` with the domain `wakeline` and one of these reasons, which are stable.
Its message is for people, and may change. A bad field also gives `BadRequest`, and overload gives `RetryInfo`. Retry
`UNAVAILABLE`, and `RESOURCE_EXHAUSTED` after its delay. `INTERNAL` has an `error_id` to look for in the service's log.

A message that is too large or badly compressed is refused by gRPC itself, without details."""
# They end a worker's attempt, and reach only its log.
_NEVER_ANSWERED = {"HANDED_OVER"}


def page() -> Blocks:
    yield from ("# Errors", _INTRODUCTION)
    errors = {
        each
        for module in modules()
        for each in vars(module).values()
        if isinstance(each, type) and issubclass(each, DomainError) and "reason" in vars(each)
        if each.reason not in _NEVER_ANSWERED
    }
    for title, package in {"Every service": CHASSIS, **{n: s.package for n, s in SERVICES.items()}}.items():
        own = [each for each in errors if each.__module__.partition(".")[0] == package]
        yield f"## {title}"
        yield table(("Reason", "Status", "Says"), sorted({(f"`{e.reason}`", f"`{e.status}`", e.message) for e in own}))
