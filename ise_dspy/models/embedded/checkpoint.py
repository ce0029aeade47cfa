"""Turn a model's name into its files' place and revision, without loading it."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from ise_dspy.errors import InputError, OutageError

MODEL_FILES = ("*.safetensors", "*.json", "*.jinja", "*.model", "merges.txt")


@dataclass(frozen=True)
class Checkpoint:
    """One version of one model. `place` is a hub repository, or a folder's absolute path."""

    name: str = field(compare=False)
    place: str
    revision: str

    def fetch(self) -> Path:
        """The folder that holds the model's files, downloaded if need be. Code and pickles are never fetched."""
        from huggingface_hub import list_repo_files, snapshot_download

        if Path(self.place).is_absolute():
            return Path(self.place)
        try:
            folder = snapshot_download(
                self.place, revision=self.revision, allow_patterns=list(MODEL_FILES), ignore_patterns=["*/*"]
            )
            if not any(Path(folder).glob("*.safetensors")):
                # Out of the Hub's reach, that returns whatever is cached. This raises the cause.
                list_repo_files(self.place, revision=self.revision)
        except Exception as error:
            raise _hub_error(self.name, error) from None
        return Path(folder)


def find_checkpoint(name: str) -> Checkpoint:
    """The checkpoint that `hf/OWNER/NAME`, `hf/./folder` or `hf//absolute/folder` names."""
    place = name.removeprefix("hf/")
    if place.startswith((".", "~")) or Path(place).is_absolute():
        folder = Path(place).expanduser().resolve()
        return Checkpoint(name, str(folder), _digest(folder))
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", place):
        raise InputError(f"{name!r} is not a model's name. Write hf/OWNER/NAME, or hf/./FOLDER for a folder.")
    return Checkpoint(name, place, _commit(name, place))


def _digest(folder: Path) -> str:
    if not (folder / "config.json").is_file():
        raise InputError(f"No model in {folder}: it has no config.json. Check the path.")
    digest = hashlib.sha256()
    try:
        for path in sorted({path for pattern in MODEL_FILES for path in folder.glob(pattern)}):
            with path.open("rb") as file:
                digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check the model's folder.") from None
    return digest.hexdigest()[:40]


def _commit(name: str, repository: str) -> str:
    """A copy on this machine wins: it needs no network, and a new upload cannot strand a fitted readout."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(repository, "config.json")
        if not isinstance(config, str):
            config = hf_hub_download(repository, "config.json")
    except Exception as error:
        raise _hub_error(name, error) from None
    return Path(config).parent.name


def _hub_error(name: str, error: Exception) -> Exception:
    from huggingface_hub.errors import HFValidationError

    statuses = {getattr(getattr(cause, "response", None), "status_code", None) for cause in (error, error.__cause__)}
    if isinstance(error, HFValidationError) or statuses & {401, 403, 404}:
        return InputError(f"Unknown model {name!r}. Check the name; if it is private or gated, run: hf auth login")
    return OutageError(f"Cannot download {name} ({type(error).__name__}). Check the network, or use hf/./FOLDER.")
