"""Find, read and write files, with errors that name the file."""

import io
import os
import uuid
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ise_dspy.errors import InputError

MAX_YAML_BYTES = 1_000_000
MAX_YAML_DEPTH = 20
MAX_YAML_ALIASES = 20


def bundled(folder: Literal["signatures", "datasets", "optimise"]) -> Path:
    """One of the declarative folders: inside the package after an install, beside it in a checkout."""
    package = Path(__file__).parent
    return (package / "bundled" if (package / "bundled").is_dir() else package.parent) / folder


def home() -> Path:
    """Where replies and downloads are cached."""
    return Path(os.environ.get("ISE_HOME") or "~/.cache/ise-dspy").expanduser()


def read_bytes(path: Path, *, max_bytes: int) -> bytes:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than the limit of {max_bytes / 1e6:g} MB. Is it the right file?")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_text(path: Path, *, max_bytes: int) -> str:
    """A UTF-8 file's text, without its byte order mark."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, max_bytes=max_bytes)), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the file is not UTF-8. Save it again as UTF-8.") from None


def read_yaml(path: Path) -> Any:
    """A YAML file's one document, as plain values."""
    import yaml

    class Loader(yaml.SafeLoader):
        """Adds what PyYAML lacks: limits on nesting and aliases, and an error for a repeated key."""

        levels = aliases = 0

        def compose_node(self, parent: Any, index: Any) -> Any:
            self.levels += 1
            self.aliases += self.check_event(yaml.AliasEvent)
            if self.levels > MAX_YAML_DEPTH + 1 or self.aliases > MAX_YAML_ALIASES:
                limits = f"{MAX_YAML_DEPTH} levels of nesting or {MAX_YAML_ALIASES} aliases"
                raise InputError(f"{path} has more than {limits}. Write it out flat.")
            node: Any = super().compose_node(parent, index)
            self.levels -= 1
            keys: dict[str, Any] = {}
            for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
                if isinstance(key.value, str) and keys.setdefault(key.value, key) is not key:
                    raise InputError(f"{path}, line {key.start_mark.line + 1}: {key.value!r} is given twice. Keep one.")
            return node

    try:
        return yaml.load(read_text(path, max_bytes=MAX_YAML_BYTES), Loader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"{path}{place} is not valid YAML: {cause}. Indent with spaces, and check quotes.") from None


def write_whole(path: Path, content: str | bytes, *, private: bool = False) -> None:
    """Write a file whole or not at all: a crash leaves the earlier version in place.

    Only its owner can read a `private` file. Any other is no more open than the file that it replaces.
    """
    draft = _draft_for(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = 0o600 if private else path.stat().st_mode & 0o777 if path.exists() else 0o666
        try:
            with open(draft, "wb", opener=partial(os.open, mode=mode)) as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def check_writable(path: Path) -> None:
    """Refuse, before any work is paid for, a path that `write_whole` would fail on."""
    draft = _draft_for(path)
    try:
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise _unwritable(path, "it is a folder, or not a writable file")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        draft.unlink()
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def _draft_for(path: Path) -> Path:
    return path.parent / f".{uuid.uuid4().hex}.draft"


def _unwritable(path: Path, cause: str | None) -> InputError:
    return InputError(f"Cannot write {path}: {cause}. Choose another path.")
