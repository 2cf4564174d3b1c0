"""Snapshots of a change in a local git repository, which is only ever read."""

from wakeline_sandbox.changes.change import Change, ChangeError
from wakeline_sandbox.changes.snapshots import snapshot

__all__ = ["Change", "ChangeError", "snapshot"]
