"""When Python looks for reference cycles, and when memory goes back to the system.

By default Python walks every imported class again and again while a process starts, and once more at exit. That is
a fifth of what a start costs, and finds nothing.
"""

import atexit
import gc

_ALLOCATIONS_WHILE_STARTING = 200_000
_ALLOCATIONS_WHILE_RUNNING = 5_000
_REUSED_BYTES = 4 * 2**20


def before_imports() -> None:
    """Call it before the heavy imports."""
    gc.set_threshold(_ALLOCATIONS_WHILE_STARTING)
    atexit.register(gc.freeze)


def after_startup() -> None:
    """What exists now is never walked again. A process that runs for long must call this, to stay small."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_WHILE_RUNNING)
    # glibc keeps free memory up to twice the largest block that it has freed. Without this one, each large page gives
    # its buffers back to the system, and the next spends a thousand page faults on having them again.
    bytes(_REUSED_BYTES)
