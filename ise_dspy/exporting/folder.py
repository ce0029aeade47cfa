"""Write an export's files. A list of what was written tells a later export which files it may replace."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ise_dspy.errors import InputError
from ise_dspy.files import write_whole

MANIFEST = ".ise-export.json"


def write_folder(folder: Path, files: Mapping[str, str]) -> None:
    """Nothing is written if any file in the way is the user's own, or one of ours that they have changed."""
    manifest = {name: _digest(text.encode()) for name, text in files.items()}
    try:
        earlier = _earlier(folder / MANIFEST)
        paths, found = {name: folder / name for name in manifest | earlier}, {}
        for name, path in paths.items():
            if name in manifest or path.resolve().is_relative_to(folder.resolve()):  # A manifest may have been edited.
                with suppress(FileNotFoundError):
                    found[name] = _digest(path.read_bytes())
        for name, digest in found.items():
            if name in manifest and digest not in (manifest[name], earlier.get(name)):
                whose = "has been edited since it was exported" if name in earlier else "is not from an export"
                raise InputError(f"{paths[name]} {whose}, and would be overwritten. Move it, or choose another --out.")
        for name, text in files.items():
            write_whole(folder / name, text)
        for name, digest in found.items():
            if name not in manifest and digest == earlier[name]:
                paths[name].unlink()
    except OSError as error:
        raise InputError(f"Cannot export to {error.filename}: {error.strerror}. Choose another --out.") from None
    write_whole(folder / MANIFEST, json.dumps(manifest, indent=2) + "\n")


def _earlier(path: Path) -> dict[str, str]:
    try:
        return TypeAdapter(dict[str, str]).validate_json(path.read_bytes()) if path.is_file() else {}
    except ValidationError:
        return {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()  # Git changes line ends on Windows.
