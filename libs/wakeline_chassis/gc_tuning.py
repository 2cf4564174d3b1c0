"""Tunes Python's garbage collector for a fast start and exit.

By default it scans every imported class repeatedly during startup and again at exit, which costs a fifth of the startup
time and frees nothing.
"""

import atexit
import gc

_ALLOCATIONS_WHILE_STARTING = 200_000
_ALLOCATIONS_WHILE_RUNNING = 5_000


def before_imports() -> None:
    """Makes garbage collection rare during startup, and skips it at exit. Call this before the heavy imports."""
    gc.set_threshold(_ALLOCATIONS_WHILE_STARTING)
    atexit.register(gc.freeze)


def after_startup() -> None:
    """Excludes existing objects from collection, and resumes frequent collection. Long-running processes need this."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_WHILE_RUNNING)
