"""How a program's model is asked, worked out from the program file alone."""

from dataclasses import dataclass
from typing import Any, Self

from ise_dspy.errors import InputError
from ise_dspy.models.features import Profile
from ise_dspy.models.model import sampling_seed
from ise_dspy.models.providers import ANY_SERVER, provider_named, provider_of_bare
from ise_dspy.programs.file import Generation, ProgramFile, Role


@dataclass(frozen=True)
class Target:
    """`name` is the model's name on its server. An untuned program has none."""

    name: str | None
    profile: Profile
    sampling: dict[str, Any]

    @classmethod
    def of(cls, file: ProgramFile, role: Role = "target") -> Self:
        record = file.models.get(role) or file.models.get("target")
        settings = record.settings if record else Generation()
        prefix, slash, name = record.name.partition("/") if record else ("", "/", "")
        if not slash:
            prefix, name = provider_of_bare(prefix), prefix
        try:
            provider = provider_named(prefix)
        except InputError:  # No model, or one that ran in this process: it will be put behind a server.
            provider = ANY_SERVER
        private = bool(record and record.needs_endpoint)
        profile = Profile.of(provider, name or "untuned", private=private, thinking=settings.thinking)

        stored = settings.temperature is not None and profile.takes_temperature
        temperature = settings.temperature if stored else profile.temperature
        sampling = {
            "temperature": temperature,
            "max_tokens": settings.max_tokens or profile.max_tokens,
            "seed": None if temperature == 0 or "seed" in profile.provider.lacks else sampling_seed(0),
        }
        return cls(name or None, profile, {key: value for key, value in sampling.items() if value is not None})
