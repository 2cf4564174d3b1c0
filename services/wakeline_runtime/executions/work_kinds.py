"""The kinds of background work that the runtime schedules. The subject of each is an execution id."""

# Runs the execution's next turn, or ends the execution after its idle timeout.
EXECUTION = "execution"
# Ends the execution if it is still running after a stop's grace period.
FORCED_STOP = "forced_stop"
# Removes the execution's private folders.
WORKSPACE_CLEANUP = "tidying"
# Creates the execution's session, if the execution ended before its first turn did so.
SESSION_CREATION = "session_creation"
