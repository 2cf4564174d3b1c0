"""The label that marks a session as a replay's, which keeps it out of ordinary lists and out of search."""

# Its value is the replay's id. Only the platform role may give a session this label.
REPLAY_LABEL = "wakeline.replay"
