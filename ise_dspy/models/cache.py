"""Replies on disk, one JSON file each.

A file appears by a rename, so threads, processes and machines can share the folder without a lock, and a killed
process leaves no half-written reply. Users share replies, so an empty file beside each marks every user who got it.
"""

# Every decision comes through here, and pathlib would double what that costs.
# ruff: noqa: PTH105, PTH108, PTH123

import hashlib
import json
import os
import time
import uuid
import warnings
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dspy.lm15 import Response

from ise_dspy import files
from ise_dspy.errors import InputError
from ise_dspy.models.negotiation import ModelWarning
from ise_dspy.models.vendored import response_from_dict, response_to_dict
from ise_dspy.models.waiting import blocking

DEFAULT_MEGABYTES = 2000
FOLDERS = 256  # Hashes fill them evenly, so each keeps to its share of the limit and nothing counts the whole.
BLOCK = 4096  # The least that a file takes on disk.
TRIMS_PER_FILL = 32


@dataclass(frozen=True)
class CacheUse:
    """A long run relies on the cache to resume, and stops if it cannot be written. An `optional` use only warns."""

    optional: bool = False
    user: str | None = None  # Whose text the requests hold, so that `forget` can find their replies.


def forget(user: str) -> int:
    """Remove every reply that was cached or replayed for a user, and return how many there were."""
    root, mark, replies = files.home() / "replies", _mark_of(user), 0
    try:
        for folder in filter(Path.is_dir, root.iterdir()) if root.is_dir() else ():
            paths = list(folder.iterdir())
            digests = {path.stem for path in paths if path.suffix == mark}
            theirs = [path for path in paths if path.name.partition(".")[0] in digests]
            for path in sorted(theirs, key=lambda path: path.suffix == mark):  # Marks go last, in case this fails.
                path.unlink(missing_ok=True)
                replies += path.suffix == ".json"
    except OSError as error:
        raise InputError(f"Cannot remove cached replies from {files.home()}: {error.strerror}.") from None
    return replies


class CacheEntry:
    """The place of one request's reply, named by a hash of everything that decides it."""

    def __init__(self, digest: str, use: CacheUse) -> None:
        self._folder = f"{files.home()}/replies/{digest[:2]}"
        self._digest, self._stem, self._use = digest, f"{self._folder}/{digest}", use
        self.path = f"{self._stem}.json"
        self._draw = int(digest[2:10], 16) / 16**8
        self._share = _limit() / FOLDERS

    def read(self) -> Response | None:
        """The reply, if it is there and whole. A damaged one is asked for again."""
        try:
            with open(self.path, "rb", buffering=0) as file:
                response = response_from_dict(json.loads(file.read()))
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return None
        with suppress(OSError):
            self._mark()
            os.utime(self.path)  # The least recently used are evicted first.
        return response

    def prepare(self) -> bool:
        """Whether a reply can be kept, found out before it is paid for."""
        if os.access(self._folder, os.W_OK):
            return True
        folder = Path(self._folder)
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
        # Unlike `files.write_whole`, no fsync: it would cost more than the rest of a call, and `read` survives damage.
        draft = f"{self._stem}.{uuid.uuid4().hex}.draft"
        text = json.dumps(response_to_dict(response, include_provider_data=True), separators=(",", ":"))
        try:
            self._mark()
            with open(draft, "wb") as file:
                file.write(text.encode())
            os.replace(draft, self.path)
        except OSError as error:
            with suppress(OSError):
                os.unlink(draft)
            self._unwritable(error.strerror)
        # Listing a folder costs more than a call, so only a random share of writes do it. That needs no shared count.
        if self._draw < TRIMS_PER_FILL * _on_disk(len(text)) / self._share:
            with suppress(OSError):  # Another process is trimming it too.
                blocking(self._trim)

    def _mark(self) -> None:
        if self._use.user is not None:
            os.close(os.open(self._stem + _mark_of(self._use.user), os.O_CREAT | os.O_WRONLY, 0o600))

    def _trim(self) -> None:
        """Evict the least recently used replies, each with its marks and any draft that a killed process left."""
        groups = defaultdict(list)
        for entry in os.scandir(self._folder):
            groups[entry.name.partition(".")[0]].append((entry.stat(), entry.name))
        free = self._share * (1 - 2 / TRIMS_PER_FILL)  # Leave space for what arrives before the next trim.
        for group in sorted(groups.values(), key=lambda group: -max(stat.st_mtime_ns for stat, _ in group)):
            free -= sum(_on_disk(stat.st_size) for stat, _ in group)
            names = sorted((name for _, name in group), key=lambda name: not name.endswith(".json"))
            being_written = not names[0].endswith(".json") and group[0][0].st_mtime > time.time() - 3600
            if free < 0 and not names[0].startswith(self._digest) and not being_written:
                for name in names:
                    Path(self._folder, name).unlink(missing_ok=True)

    def _unwritable(self, cause: str | None) -> None:
        message = f"Cannot write the cache in {files.home()}: {cause}. Set ISE_HOME, or pass --no-cache."
        if not self._use.optional:
            raise InputError(message) from None
        warnings.warn(f"{message} Going on without it.", ModelWarning, stacklevel=1)


def _mark_of(user: str) -> str:
    return f".{hashlib.sha256(user.encode(errors='surrogatepass')).hexdigest()[:16]}"


def _limit() -> float:
    """In bytes."""
    given = os.environ.get("ISE_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not (given.isascii() and given.isdigit() and 0 < len(given.lstrip("0")) < 12):
        raise InputError("ISE_CACHE_MB is not a whole number of megabytes above 0. Set it to one, such as 500.")
    return int(given) * 1e6


def _on_disk(size: int) -> int:
    return -(-size // BLOCK) * BLOCK
