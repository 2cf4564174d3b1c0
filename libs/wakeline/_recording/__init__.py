"""`wakeline.Recorder`, which sends the runs of a user's own agent to the trajectory service."""
