"""A forked process inherits its parent's connections and locks, but not the threads that use them."""

import os
import weakref
from typing import Protocol


class Renewable(Protocol):
    def renew(self) -> None:
        """Make new connections, locks and threads, and forget the work in flight."""


_living: weakref.WeakSet[Renewable] = weakref.WeakSet()


def renew_in_every_process(owner: Renewable) -> None:
    """Call `owner.renew` now, and first thing in any child."""
    owner.renew()
    _living.add(owner)


def _renew_all() -> None:
    for owner in list(_living):
        owner.renew()


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(after_in_child=_renew_all)
