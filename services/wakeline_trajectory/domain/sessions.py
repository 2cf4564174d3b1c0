"""Which runs lose their text when a session is deleted."""

from datetime import datetime
from typing import NamedTuple

from wakeline_trajectory.domain.run import Run


class DeletedSession(NamedTuple):
    session_id: str
    owner: str
    # When it was created, if a member deleted it.
    since: datetime | None = None

    def erases(self, run: Run, *, shares_run: bool) -> bool:
        """For a run that names this session. `shares_run` says that the session's owner is one of the run's users.

        Anyone can create a session with an id that a run names. So a member's deletion never reaches another user's
        run, and reaches a run that names no user only if the session already existed when the run last changed.
        """
        if run.header.owner == self.owner or shares_run:
            return True
        return run.names_no_user and (self.since is None or self.since <= run.update_time)
