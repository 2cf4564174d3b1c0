"""Chooses the operating system user that the embedded servers run as."""

import os
import pwd
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from wakeline_cli.errors import CliError

UNPRIVILEGED_USER = "nobody"


class UserArguments(TypedDict, total=False):
    user: int
    group: int
    extra_groups: list[int]


def is_root() -> bool:
    return os.geteuid() == 0


@dataclass(frozen=True)
class Account:
    """An operating system user. Without `ids` it is the current user."""

    ids: tuple[int, int] | None = None

    @classmethod
    def for_servers(cls) -> "Account":
        """Returns `nobody` when running as root, which PostgreSQL refuses to run as, and otherwise the current user."""
        if not is_root():
            return cls()
        try:
            user = pwd.getpwnam(UNPRIVILEGED_USER)
        except KeyError:
            raise CliError(
                f"The servers cannot run as root, and there is no user '{UNPRIVILEGED_USER}'. "
                "Add that user, or run Wakeline as an ordinary one."
            ) from None
        return cls((user.pw_uid, user.pw_gid))

    @property
    def user_arguments(self) -> UserArguments:
        """Returns the arguments that make `subprocess` start a program as this user."""
        return UserArguments(user=self.ids[0], group=self.ids[1], extra_groups=[]) if self.ids else UserArguments()

    def chown(self, path: Path) -> None:
        if self.ids:
            os.chown(path, *self.ids, follow_symlinks=False)


CURRENT_USER = Account()
