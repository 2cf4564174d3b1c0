"""Packages a change in a local git repository for review, without modifying the repository."""

from wakeline_sandbox.changes.snapshots import Change, snapshot
from wakeline_sandbox.changes.source_repository import ChangeError

__all__ = ["Change", "ChangeError", "snapshot"]
