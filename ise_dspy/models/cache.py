"""Replies on disk, one JSON file each.

A file appears by a rename, so threads, processes and machines can share the folder without a lock, and a killed
process leaves no half-written reply.
"""

import json
import os
import uuid
from pathlib import Path

from dspy._vendor.lm15.serde import response_from_dict, response_to_dict
from dspy.lm15 import Response

from ise_dspy import files
from ise_dspy.errors import InputError


class Slot:
    """The place of one request's reply, named by a hash of everything that decides it."""

    def __init__(self, digest: str) -> None:
        self.path = Path(files.home(), "replies", digest[:2], f"{digest}.json")

    def read(self) -> Response | None:
        """The reply, if it is there and whole. A damaged one is asked for again."""
        try:
            return response_from_dict(json.loads(self.path.read_bytes()))
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return None

    def prepare(self) -> None:
        """Find out that a reply cannot be kept before it is paid for."""
        folder = self.path.parent
        if os.access(folder, os.W_OK):
            return
        try:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # Replies quote the user's scenarios.
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise _unwritable(error.strerror) from None
        if not os.access(folder, os.W_OK):
            raise _unwritable("Permission denied")

    def write(self, response: Response) -> None:
        # Unlike `files.write_whole`, no fsync: it would cost more than the rest of a call, and `read` forgives damage.
        draft = self.path.with_name(f".{uuid.uuid4().hex}.draft")
        text = json.dumps(response_to_dict(response, include_provider_data=True), separators=(",", ":"))
        try:
            draft.write_bytes(text.encode())
            draft.replace(self.path)
        except OSError as error:
            raise _unwritable(error.strerror) from None


def _unwritable(cause: str | None) -> InputError:
    return InputError(f"Cannot write the cache in {files.home()}: {cause}. Set ISE_HOME, or pass --no-cache.")
