"""The bubblewrap executor: runs a command in new Linux namespaces, with only its folders and system files mounted."""

import errno
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.interface import Command, Process
from wakeline_runtime.isolation.safe_filesystem import closing, open_folder
from wakeline_runtime.isolation.subprocess import Sandbox, run_under_subreaper, validate_command

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_TMP = "/tmp"  # noqa: S108 - The sandbox's own.
_SHM = "/dev/shm"  # noqa: S108
_MAX_TASKS = 4096

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# An allowlist, because deployments keep keys and tokens elsewhere in /etc.
_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release", "mime.types"),
    *("passwd", "group", "nsswitch.conf", "hosts", "protocols", "services"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/tls/cert.pem", "pki/ca-trust/extracted"),
)
_ETC_FOR_NETWORK = ("resolv.conf", "gai.conf")

# The sandbox's init process (PID 1). bwrap's own init ends the sandbox when the command exits, so if a launcher died of
# SIGTERM its children would lose their grace period. This script reports the command's exit and waits for all other
# processes. Its first report also distinguishes a bwrap failure from a command failure. The subreaper passes it these
# descriptors: 3 for reports, 4 to 6 for the command's standard streams, 7 for bwrap's options and 8 for the workspace.
_INIT_SCRIPT = f"""
exec 2>/dev/null 7<&- 8<&-
ulimit -c 0
ulimit -u {_MAX_TASKS} || ulimit -p {_MAX_TASKS}
echo 1000 >/proc/self/oom_score_adj
(
    set -f
    case $1 in
    */*) [ -f "$1" ] && [ -x "$1" ] && exit; [ -e "$1" ] && exit {errno.EACCES} ;;
    *) IFS=:; for folder in $PATH; do [ -f "$folder/$1" ] && [ -x "$folder/$1" ] && exit; done ;;
    esac
    exit {errno.ENOENT}
) || {{ echo unstartable $? >&3; exit; }}
(echo started >&3; exec "$@" <&4 >&5 2>&6 3>&- 4<&- 5>&- 6>&-)
echo exited $? >&3
exec 4<&- 5>&- 6>&-
PATH={_PATH}
while kill -0 -1; do sleep 0.05; done
"""


@dataclass(frozen=True, slots=True)
class Bubblewrap:
    program: str

    @asynccontextmanager
    async def start(self, command: Command) -> AsyncIterator[Process]:
        validate_command(command)
        try:
            workspace = open_folder(command.workspace)
        except OSError:
            raise TurnFailed("WORKSPACE_LOST", "The workspace is gone, or a link has taken its place.") from None
        with closing(workspace):
            # Pass the options through a pipe: they contain the environment, and any user can read a command line.
            options = b"".join(os.fsencode(word) + b"\0" for option in _options(command) for word in option)
            argv = [self.program, "--args", "7", "--", "/bin/sh", "-c", _INIT_SCRIPT, "sandbox", *command.argv]
            sandbox = Sandbox(options, workspace, command.confinement.memory_mib * 2**20)
            async with run_under_subreaper(command, argv, {}, sandbox) as process:
                yield process


def _options(command: Command) -> Iterator[tuple[str | Path, ...]]:
    yield "--unshare-all", "--unshare-user", "--disable-userns", "--hostname", "sandbox"
    yield "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"
    if command.confinement.network:
        yield ("--share-net",)
    yield from _system_mounts(network=command.confinement.network)
    # Limit the tmpfs size, because its files use memory that is not charged to any process.
    for folder in (_TMP, _SHM):
        yield "--size", str(command.confinement.memory_mib * 2**20 // 4), "--tmpfs", folder
    for path in (*command.confinement.read_only, *command.read_only):
        yield "--ro-bind", path, path
    home = command.home or f"{_TMP}/home"
    yield ("--bind", home, home) if command.home else ("--dir", home)
    yield "--bind-fd", "8", command.workspace, "--chdir", command.workspace
    yield "--remount-ro", "/dev", "--remount-ro", "/"
    for name, value in {"PATH": _PATH, "HOME": str(home), "LANG": "C.UTF-8", **command.env}.items():
        yield "--setenv", name, value


def _system_mounts(*, network: bool) -> Iterator[tuple[str | Path, ...]]:
    for folder in map(Path, _SYSTEM):
        yield ("--symlink", folder.readlink(), folder) if folder.is_symlink() else ("--ro-bind-try", folder, folder)
    for name in _ETC + _ETC_FOR_NETWORK if network else _ETC:
        yield "--ro-bind-try", f"/etc/{name}", f"/etc/{name}"
    yield "--proc", "/proc", "--dev", "/dev"
