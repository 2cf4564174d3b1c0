"""Creates and removes the directory that holds PostgreSQL's and RabbitMQ's data.

The directory is inside WAKELINE_HOME, except when running as root. The servers' unprivileged user cannot enter
root's home, so the data goes in a system directory and the home holds a symlink to it.
"""

import os
import secrets
import shutil
from pathlib import Path

from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.host.files import make_private_folder, make_public_folder
from wakeline_cli.host.server_os_user import is_root

SYSTEM_FOLDER = Path("/var/lib/wakeline")


def open_storage(place: Path) -> Path:
    """Returns the real folder for `place`, in which each server makes a private folder of its own."""
    if not is_root():
        return make_private_folder(place)
    if not os.path.lexists(place):
        place.symlink_to(SYSTEM_FOLDER / secrets.token_hex(8))
    if not _is_system_link(place):
        raise CliError(f"An ordinary user made {place}. Run Wakeline as that user.", ExitCode.DENIED)
    make_public_folder(SYSTEM_FOLDER)
    # It stays root's, so the servers' user cannot swap a folder that root writes to for a link.
    return make_public_folder(place.readlink())


def remove_storage(place: Path) -> None:
    if place.is_symlink():
        if _is_system_link(place) and place.exists():
            shutil.rmtree(place.readlink())
        place.unlink()
    elif place.exists():
        shutil.rmtree(place)


def _is_system_link(place: Path) -> bool:
    return place.is_symlink() and place.readlink().parent == SYSTEM_FOLDER
