"""Input handling, event streaming and permission lookup for the `wakeline executions` commands."""
