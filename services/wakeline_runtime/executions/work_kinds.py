"""The kinds of background work. The subject of each is an execution's id."""

# Drives its next turn, or ends it once it has been idle for long enough.
EXECUTION = "execution"
# Ends it if it has outlasted its grace.
FORCED_STOP = "forced_stop"
# Removes its private folders.
WORKSPACE_CLEANUP = "tidying"
# Creates its session, if it ended before its first turn did so.
SESSION_CREATION = "session_creation"
