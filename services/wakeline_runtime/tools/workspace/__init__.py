"""The built-in agent's tools for reading, searching and editing workspace files, and for running commands."""

from wakeline_runtime.tools.workspace.server import WorkspaceTools

__all__ = ["WorkspaceTools"]
