"""Reviews a pull request through the publisher's tools, with ruff and a few patterns for judgement."""

from wakeline_sandbox.model.reviewer.next_step import reply_to

__all__ = ["reply_to"]
