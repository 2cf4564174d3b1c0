"""A helper process that runs one command and kills all its descendants when told to, or when the runtime dies.

It reads the command's spec from a socket and writes status lines back: `started PID`, `unstartable ERRNO`, `no-sandbox
ERRNO`, `outgrown` (over the memory limit) and `exited CODE`. It forwards SIGTERM to every descendant, kills them all
when the socket closes, and exits when none is left.

One starts for each command, so it has few imports and none from Wakeline.
"""

# Importing pathlib would slow the start of every command.
# ruff: noqa: PTH110, PTH123, PTH208

import ctypes
import errno
import fcntl
import marshal
import os
import select
import signal
import sys
import time

_POLL_SECONDS = 0.1
_SET_CHILD_SUBREAPER = 36
# Higher than any descriptor number assigned to the child.
_SPARE_DESCRIPTORS = 10
# SIGTERM skips bwrap and the sandbox's init. If either exited, the other processes would get no grace period.
_SANDBOX_LEVELS = 2


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


class _ProcTreeFinder:
    """Finds descendants through /proc. As a Linux child subreaper, this process adopts orphans, so none escapes."""

    @staticmethod
    def is_possible() -> bool:
        if not os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
            return False
        return bool(ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0)

    def find(self, spared_levels: int = 0) -> list[int]:
        levels = [[os.getpid()]]
        while levels[-1]:
            levels.append([child for parent in levels[-1] for child in self._children(parent)])
        return [pid for level in levels[1 + spared_levels :] for pid in level]

    @staticmethod
    def _children(pid: int) -> list[int]:
        try:
            threads = os.listdir(f"/proc/{pid}/task")
        except OSError:
            return []
        return [int(child) for thread in threads for child in _read(f"/proc/{pid}/task/{thread}/children").split()]


class _ProcessScanner:
    """Finds descendants without Linux's subreaper feature: by parent, by session id, or from an earlier scan."""

    def __init__(self, import_path: list[str]) -> None:
        sys.path.extend(import_path)
        import psutil

        self._levels: dict[psutil.Process, int] = {psutil.Process(): 0}

    def find(self, spared_levels: int = 0) -> list[int]:
        import psutil

        alive = [p for p in psutil.process_iter(["ppid", "status"]) if p.info["status"] != psutil.STATUS_ZOMBIE]
        self._levels = {known: level for known, level in self._levels.items() if known in alive and known.is_running()}
        count = 0
        while count != len(self._levels):
            count = len(self._levels)
            levels = {known.pid: level for known, level in self._levels.items()}
            for process in alive:
                if process.pid not in levels and (process.info["ppid"] in levels or self._shares_session(process.pid)):
                    self._levels[process] = levels.get(process.info["ppid"], 0) + 1
        return [known.pid for known, level in self._levels.items() if level > spared_levels]

    @staticmethod
    def _shares_session(pid: int) -> bool:
        try:
            return pid > 0 and os.getsid(pid) == os.getpid()
        except OSError:
            return False


def _signal_all(pids: list[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue


def _bytes_in(pid: int, file: str, fields: tuple[bytes, ...]) -> int:
    lines = _read(f"/proc/{pid}/{file}").split(b"\n")
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(fields))


def _exceeds_memory(pids: list[int], limit: int) -> bool:
    """Returns whether processes exceed a memory limit. Counts used pages, as Node reserves huge address ranges."""
    held = {pid: _bytes_in(pid, "status", (b"RssAnon:", b"RssShmem:", b"VmSwap:")) for pid in pids}
    if sum(held.values()) <= limit:
        return False
    # Slower, but a page that forked processes share counts once.
    shares = (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")
    return sum(_bytes_in(pid, "smaps_rollup", shares) or held[pid] for pid in pids) > limit


def _spawn(argv: list[str], env: dict[str, str], descriptors: dict[int, int]) -> int:
    # Duplicate to high numbers first, so that assigning one descriptor cannot overwrite another's source.
    spare = {at: fcntl.fcntl(source, fcntl.F_DUPFD_CLOEXEC, _SPARE_DESCRIPTORS) for at, source in descriptors.items()}
    os.environ["PATH"] = env.get("PATH", os.defpath)
    try:
        return os.posix_spawnp(
            argv[0],
            argv,
            env,
            file_actions=[(os.POSIX_SPAWN_DUP2, source, at) for at, source in spare.items()],
            setpgroup=0,
            setsigmask=(),
            setsigdef=(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ),
        )
    finally:
        for source in spare.values():
            os.close(source)


class _Subreaper:
    def __init__(self, control: int) -> None:
        self._control = control
        with open(control, "rb", closefd=False) as file:
            self._spec = marshal.load(file)  # noqa: S302 - The runtime wrote it, before any command could.
        for passed in (control, *self._spec["passed"]):
            os.set_inheritable(passed, False)
        adopts = self._spec["adopts"] and _ProcTreeFinder.is_possible()
        self._descendants = _ProcTreeFinder() if adopts else _ProcessScanner(self._spec["import_path"])
        self._sandbox = self._spec["sandbox"]
        self._child = 0

    def run(self) -> None:
        signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)
        try:
            self._start()
        except OSError as error:
            # The command's arguments are also bwrap's. Any other failure to start bwrap is not the command's fault.
            is_bwrap_failure = self._sandbox and error.errno != errno.E2BIG
            self._report(f"{'no-sandbox' if is_bwrap_failure else 'unstartable'} {error.errno}")
        try:
            self._watch(signals)
        finally:
            self._kill()

    def _start(self) -> None:
        devnull = os.open(os.devnull, os.O_RDWR)
        errors = 1 if self._spec["merges_stderr"] else 2
        if self._sandbox:
            self._start_sandbox(devnull, errors)
        else:
            os.chdir(self._spec["folder"])
            self._child = _spawn(self._spec["argv"], self._spec["env"], {2: errors})
            self._report(f"started {self._child}")
        # Drop these copies of stdin and stdout, or the runtime would not see the command close its own.
        os.dup2(devnull, 0)
        os.dup2(devnull, 1)

    def _start_sandbox(self, devnull: int, errors: int) -> None:
        """Starts bwrap with the file descriptor layout that the init script in `bubblewrap.py` expects."""
        source, sink = os.pipe()
        descriptors = {0: devnull, 1: devnull, 3: self._control, 4: 0, 5: 1, 6: errors, 7: source}
        self._child = _spawn(self._spec["argv"], {}, descriptors | {8: self._sandbox["workspace"]})
        os.close(source)
        try:
            with open(sink, "wb") as options:
                options.write(self._sandbox["options"])
        except BrokenPipeError:
            # bwrap exited without reading them. Its exit is reported as usual, and its standard error has the cause.
            return

    def _watch(self, signals: int) -> None:
        poll = select.poll()
        poll.register(self._control, select.POLLIN)
        poll.register(signals, select.POLLIN)
        while self._has_descendants():
            ready = dict(poll.poll(_POLL_SECONDS * 1000))
            if self._control in ready:
                return
            if signals in ready and signal.SIGTERM in os.read(signals, 4096):
                pids = self._descendants.find(_SANDBOX_LEVELS if self._sandbox else 0)
                _signal_all(pids, signal.SIGTERM)
                # A stopped process handles no signal.
                _signal_all(pids, signal.SIGCONT)
            if self._sandbox and _exceeds_memory(pids := self._descendants.find(), self._sandbox["memory_bytes"]):
                _signal_all(pids, signal.SIGKILL)
                self._report("outgrown")
                return

    def _kill(self) -> None:
        while self._has_descendants():
            _signal_all(self._descendants.find(), signal.SIGKILL)
            time.sleep(0.002)

    def _has_descendants(self) -> bool:
        has_children = self._reap()
        return bool(self._descendants.find()) or has_children

    def _reap(self) -> bool:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if pid == self._child:
                code = os.waitstatus_to_exitcode(status)
                self._report(f"exited {code if code >= 0 else 128 - code}")

    def _report(self, text: str) -> None:
        try:
            os.write(self._control, f"{text}\n".encode())
        except OSError:
            return


if __name__ == "__main__":
    _Subreaper(int(sys.argv[1])).run()
