"""The definitions of the commands: one module or package for each top-level command."""
