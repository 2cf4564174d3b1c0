"""The stand-in model's logic: reviews a pull request through the publisher's tools, using ruff and regex checks."""

from wakeline_sandbox.model.reviewer.next_step import reply_to

__all__ = ["reply_to"]
