"""Locks that a thread may take again, and that a forked child can use too.

They are taken in this order: an executor's, `tracing`, a device's, and `weight_classes`.
"""

import os
import threading

#: One thread at a time traces a model, or looks at its attributes, which a trace changes for a while.
tracing = threading.RLock()
#: Guards the classes of the tensors that are behind a device.
weight_classes = threading.RLock()

# A fork waits for these, so that a child never finds a model half changed. The later handlers run first.
for _lock in (weight_classes, tracing):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class ProcessLock:
    """Each process has its own, so a child does not wait for a thread that only its parent has."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __enter__(self) -> None:
        self._locks.setdefault(os.getpid(), threading.RLock()).acquire()

    def __exit__(self, *_: object) -> None:
        self._locks[os.getpid()].release()
