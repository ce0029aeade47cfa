"""Where a long run says how it is going. This one says nothing; the command line has one that draws bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    @contextmanager
    def task(self, title: str, total: int | None) -> Iterator[Callable[[], object]]:
        """Yields a function to call, from any thread, as each of about `total` steps is done."""
        yield lambda: None

    def note(self, text: str) -> None:
        """Something that the user should read now, while they can still stop the run."""


QUIET = Progress()
