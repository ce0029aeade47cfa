"""Replies on disk, one JSON file each.

A file appears by a rename, so threads, processes and machines can share the folder without a lock, and a killed
process leaves no half-written reply.
"""

import json
import os
import time
import uuid
import warnings
from contextlib import suppress
from pathlib import Path

from dspy.lm15 import Response

from ise_dspy import files
from ise_dspy.errors import InputError
from ise_dspy.models.tolerance import ModelWarning
from ise_dspy.models.vendored import response_from_dict, response_to_dict

DEFAULT_MEGABYTES = 2000
FOLDERS = 256  # Hashes fill them evenly, so each keeps to its share of the limit and nothing counts the whole.
BLOCK = 4096  # The least that a file takes on disk.
TRIMS_PER_FILL = 32


class Slot:
    """The place of one request's reply, named by a hash of everything that decides it.

    A long run relies on the cache to resume, and stops if it cannot be written. An `optional` slot only warns.
    """

    def __init__(self, digest: str, *, optional: bool = False) -> None:
        self.path = Path(files.home(), "replies", digest[:2], f"{digest}.json")
        self._optional = optional
        self._draw = int(digest[2:10], 16) / 16**8
        self._share = _limit() / FOLDERS

    def read(self) -> Response | None:
        """The reply, if it is there and whole. A damaged one is asked for again."""
        try:
            response = response_from_dict(json.loads(self.path.read_bytes()))
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return None
        with suppress(OSError):
            os.utime(self.path)  # The longest unused go first.
        return response

    def prepare(self) -> bool:
        """Whether a reply can be kept, found out before it is paid for."""
        folder = self.path.parent
        if os.access(folder, os.W_OK):
            return True
        try:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # Replies quote the user's scenarios.
            folder.mkdir(exist_ok=True)
            if os.access(folder, os.W_OK):
                return True
            self._unwritable("Permission denied")
        except OSError as error:
            self._unwritable(error.strerror)
        return False

    def write(self, response: Response) -> None:
        # Unlike `files.write_whole`, no fsync: it would cost more than the rest of a call, and `read` forgives damage.
        draft = self.path.with_name(f".{uuid.uuid4().hex}.draft")
        text = json.dumps(response_to_dict(response, include_provider_data=True), separators=(",", ":"))
        try:
            draft.write_bytes(text.encode())
            draft.replace(self.path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            self._unwritable(error.strerror)
        # Listing a folder costs more than a call, so it is done by lot, which needs no count shared between processes.
        if self._draw < TRIMS_PER_FILL * _on_disk(len(text)) / self._share:
            with suppress(OSError):  # Another process is trimming it too.
                self._trim()

    def _trim(self) -> None:
        entries = [(entry.stat(), entry.path) for entry in os.scandir(self.path.parent)]
        room = self._share * (1 - 2 / TRIMS_PER_FILL)  # Leave room for what arrives before the next lot is drawn.
        for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            room -= _on_disk(stat.st_size)
            being_written = path.endswith(".draft") and stat.st_mtime > time.time() - 3600
            if room < 0 and path != str(self.path) and not being_written:
                Path(path).unlink(missing_ok=True)

    def _unwritable(self, cause: str | None) -> None:
        message = f"Cannot write the cache in {files.home()}: {cause}. Set ISE_HOME, or pass --no-cache."
        if not self._optional:
            raise InputError(message) from None
        warnings.warn(f"{message} Going on without it.", ModelWarning, stacklevel=1)


def _limit() -> float:
    """In bytes."""
    given = os.environ.get("ISE_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not (given.isascii() and given.isdigit() and 0 < len(given.lstrip("0")) < 12):
        raise InputError("ISE_CACHE_MB is not a whole number of megabytes above 0. Set it to one, such as 500.")
    return int(given) * 1e6


def _on_disk(size: int) -> int:
    return -(-size // BLOCK) * BLOCK
