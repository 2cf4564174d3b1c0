"""How often, and at what cost, a pull request's threads are read in the background. Reactions send no webhook."""

from datetime import timedelta

SHORTEST_PAUSE = timedelta(minutes=5)
_LONGEST_PAUSE = timedelta(hours=6)
_WATCHED_FOR = timedelta(days=14)

# An installation earns a request at this interval, which is 6% of GitHub's least limit, and can save some up.
REQUEST_INTERVAL = timedelta(hours=1) / 300
SAVED_REQUESTS = 100

# What one read may ask about, beyond the threads themselves. The query lists more people than this for each thumb, so
# a list that is cut short always has someone who was not checked.
MAX_PEOPLE = 20
MAX_FILES = 10


def pause_after(quiet_for: timedelta) -> timedelta | None:
    """Returns the time until the next read, which doubles while a pull request is quiet. None ends the reads."""
    return min(max(quiet_for, SHORTEST_PAUSE), _LONGEST_PAUSE) if quiet_for < _WATCHED_FOR else None
