"""The folder that holds the servers' data.

It lies in the home, except for root. Root's home is closed to the user that runs the servers, so the data
lies in a system folder, and the home holds a link to it.
"""

import secrets
import shutil
from pathlib import Path

from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.host.account import Account, is_root
from wakeline_cli.host.files import make_private_folder, make_public_folder

SYSTEM_FOLDER = Path("/var/lib/wakeline")


def open_storage(place: Path) -> Path:
    """Returns the real folder for `place`, which the servers' user can reach."""
    if not is_root():
        return make_private_folder(place)
    if not place.is_symlink():
        if place.exists():
            raise CliError(f"An ordinary user made {place}. Run Wakeline as that user.", ExitCode.DENIED)
        place.symlink_to(SYSTEM_FOLDER / secrets.token_hex(8))
    make_public_folder(SYSTEM_FOLDER)
    return make_private_folder(place.readlink(), Account.for_servers())


def remove_storage(place: Path) -> None:
    if place.is_symlink():
        if place.readlink().parent == SYSTEM_FOLDER and place.exists():
            shutil.rmtree(place.readlink())
        place.unlink()
    elif place.exists():
        shutil.rmtree(place)
