"""The `dspy` format: the source of `deliberators/` as it is, a loader, and the program's state as JSON."""

from pathlib import Path
from typing import Any

from dspy.lm15 import Config, Message, Request

from ise_dspy import deliberators, models
from ise_dspy.exporting.target import Target
from ise_dspy.programs.file import ProgramFile, readable

PACKAGE = "deliberator"
TEMPLATES = Path(__file__).with_name("templates")


def package_files(file: ProgramFile) -> dict[str, str]:
    root = Path(deliberators.__file__).parent
    sources = {
        path.relative_to(root).as_posix(): path for path in sorted(root.rglob("*")) if path.suffix in (".py", ".txt")
    }
    sources |= {"__init__.py": TEMPLATES / "package.py", "serving.py": TEMPLATES / "serving.py"}
    sources |= {name: Path(models.__file__).with_name(name) for name in ("faults.py", "negotiation.py")}
    state: Any = {
        "models": {"target": _serving(Target.of(file)), "gate": _serving(Target.of(file, "gate"))},
        "versions": file.versions,
        "deliberator": file.deliberator.model_dump(mode="json"),
    }
    copies = {name: path.read_bytes().decode() for name, path in sources.items()}
    return copies | {"state.json": readable(state) + "\n"}


def _serving(target: Target) -> dict[str, Any]:
    """The fields of `Serving`, in templates/serving.py."""
    _, features = target.profile.shape(Request("any", (Message.user("any"),), config=Config(logprobs=1)), set())
    return {
        "name": target.name,
        "sampling": target.sampling,
        "logprobs": "logprobs" in features,
        "rejected_keywords": sorted(target.profile.provider.rejects),
    }
