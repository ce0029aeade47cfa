"""A deliberator bound to its models."""

import asyncio
import os
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, Unpack

import dspy

from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.records import Scenario
from ise_dspy.deliberators.stages.stage import Stage
from ise_dspy.deliberators.tiers.cascade import Route
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.errors import InputError, unknown_name
from ise_dspy.keywords import MoveKeywords, ProgramKeywords
from ise_dspy.models.cache import CacheUse
from ise_dspy.models.limiter import RateLimiter
from ise_dspy.models.meter import Meter
from ise_dspy.models.model import Model
from ise_dspy.programs.checks import check_a_model_is_named, check_decision_models, check_gate, check_readouts
from ise_dspy.programs.deadlines import awithin, within
from ise_dspy.programs.file import ProgramFile, Role
from ise_dspy.programs.modules import Own, check_it_can_run, file_from, is_own, own_lm, warn_if_stale, with_code
from ise_dspy.programs.roles import Models, RunOptions, bind, connect_roles
from ise_dspy.programs.variants import BUILT_IN, WordingOptions, reworded, untuned
from ise_dspy.programs.verdict import Verdict, as_our_errors, reach_verdict, screen
from ise_dspy.upgrade import upgrade


class ProgramOptions(RunOptions, WordingOptions):
    """All that it takes to open a program and run it."""


OptionsT = TypeVar("OptionsT", bound=ProgramOptions)


class Program:
    """Made by `load` and `compile`. It is safe to share between threads and tasks."""

    def __init__(self, file: ProgramFile, options: RunOptions, roles: Mapping[Role, Model] | None = None) -> None:
        self._file, self._options, self._connected = file, options, roles
        self._limiter = RateLimiter(options)

    def decide(self, scenario: Scenario, *, timeout: float | None = None, threshold: float | None = None) -> Verdict:
        """ACT or ABSTAIN, with the inner speech. A failure raises an `IseError`; it is never an ABSTAIN.

        `threshold` takes the place of the program's own, for this decision.
        """
        route = screen(self.module, scenario, threshold)
        if route.next is None:
            return Verdict.by_screen(route, self.module, threshold)
        models = models_of(self)
        return within(timeout, models.meter, partial(reach_verdict, self.module, models, route, threshold))

    async def adecide(
        self, scenario: Scenario, *, timeout: float | None = None, threshold: float | None = None
    ) -> Verdict:
        """`decide`, without blocking the event loop. Cancelling it stops any further call."""
        route = screen(self.module, scenario, threshold)
        if route.next is None:
            return Verdict.by_screen(route, self.module, threshold)
        if self._connected is None:  # Connecting reads files, and may download a model.
            await asyncio.to_thread(_roles_of, self)
        return await averdict_within(self, models_of(self), route, timeout, threshold)

    def at(self, **goal: Unpack[MoveKeywords]) -> "Program":
        """A new program at another operating point, with that point's results. It takes no data and no call.

        The options are those of `ise threshold`, such as `max_fpr`, `min_recall` and `confidence`, or a `threshold`.
        With none, it is the point of the best F1.
        """
        from ise_dspy.programs.moving import MoveOptions, moved  # It brings SciPy, which deciding never needs.

        return Program(moved(file_of(self), MoveOptions.of(goal)), self._options, self._connected or None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the program file, whole or not at all."""
        warn_if_stale(file := file_of(self))
        file.write(Path(path))

    @cached_property
    def module(self) -> Deliberator:
        """The plain `dspy.Module`. It is bound to no model, and runs on the LM that DSPy is configured with.

        It is this program's own: what is loaded into it, or changed in it, is what the program runs and saves.
        """
        module = self._file.deliberator.build()
        module.provenance = {name: value for name, value in self._file if name != "deliberator"}
        module.upgrade = partial(upgrade, "program", name="That saved state")
        return module

    @property
    def variant(self) -> str:
        return self._file.deliberator.variant

    @property
    def results(self) -> dict[str, Any]:
        """What its compile measured, with the keys of `ise compile --json`. Empty for an untuned program."""
        return file_of(self).figures

    def __repr__(self) -> str:
        target = self._file.models.get("target")
        bound = f"compiled for {target.name!r}" if target else "untuned"
        return f"Program({self.variant!r}, {bound if self._file.needs_model else 'a screen with no model'})"


Source: TypeAlias = str | os.PathLike[str] | Program | Own


def load(program: Source, *, module: Own | None = None, **options: Unpack[ProgramKeywords]) -> Program:
    """Open a program file, a variant's name for its untuned form, or a `dspy.Module` or signature.

    A file that was compiled from a `module` of your own needs it again. The options are the command line's, such as
    `model`, `api_base` and `policy`.
    """
    if module is not None:
        file, given = starting_point(program, ProgramOptions.of(options))
        program = Program(with_code(file, module), given)
    return open_program(program, ProgramOptions.of(options))


def open_program(source: Source, options: ProgramOptions) -> Program:
    """The program, on the models that the options name."""
    file, options = starting_point(source, options)
    state = reworded(file.deliberator, options) if file.compiled else file.deliberator
    if state != file.deliberator:
        raise InputError(
            "A compiled program's readout fits its own wording, so --policy, --instructions and --max-steps cannot "
            "change it here. Give them to `ise compile PROGRAM`."
        )
    if file.needs_model:
        check_it_can_run(state)
    warn_if_stale(file)
    program = Program(file, options)
    if options.model is not None:  # The wrong model is refused now. A missing endpoint only matters once it runs.
        _roles_of(program)
    return program


def starting_point(source: Source, options: OptionsT) -> tuple[ProgramFile, OptionsT]:
    """The stored form of a program, a file or a variant, and the options with any that the program came with."""
    if isinstance(source, Program):
        return _with_wording(file_of(source), options), _with_its_models(options, source)
    if is_own(source):
        file = file_from(source, options)
        if not (file.compiled or options.model or options.api_base):
            options = options.model_copy(update={"model": own_lm(source)})
        return _with_wording(file, options), options
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A program is a file, a variant's name, a Program or a dspy.Module, not a {type(source).__name__}."
        )
    path = Path(source)
    if isinstance(source, str) and source.lower() in VARIANTS:
        return ProgramFile(deliberator=untuned(source.lower(), options)), options
    if isinstance(source, str) and source == path.name and not path.suffix and (len(source) > 200 or not path.exists()):
        raise unknown_name("variant", source[:200], VARIANTS)
    return _with_wording(ProgramFile.read(path), options), options


def file_of(program: Program) -> ProgramFile:
    """Its stored form, with whatever has been done to its module."""
    module = vars(program).get("module")
    if module is not None and module.present_state() is not program._file.deliberator:
        file = file_from(module, WordingOptions())
        program._connected = program._connected if file.models == program._file.models else None
        program._file = file
    return program._file


def models_of(program: Program, meter: Meter | None = None, *, user: str | None = None) -> Models:
    """The program's models for one run, within its rate limits. A new meter keeps one outage from failing the next.

    The cache marks the replies as `user`'s. Deciding goes on without a cache that cannot be written.
    """
    meter = meter or Meter(program._options, program._limiter)
    return bind(_roles_of(program), program._options, meter, CacheUse(optional=True, user=user))


async def averdict_within(
    program: Program, models: Models, route: Route, timeout: float | None, threshold: float | None
) -> Verdict:
    """Our variants wait only for their models, so they need no thread. A user's code may wait for anything."""
    work, state = partial(reach_verdict, program.module, models, route, threshold), program._file.deliberator
    return await awithin(timeout, models.meter, work, may_block=bool(state.module) or state.variant not in BUILT_IN)


async def acall_stage(stage: Stage, models: Models, timeout: float | None, **inputs: Any) -> dspy.Prediction:
    """One call outside a deliberation, through the same cache, caps and retries."""

    def call() -> dspy.Prediction:
        with models.in_use(), as_our_errors():
            return stage(**inputs)

    return await awithin(timeout, models.meter, call)


def _with_wording(file: ProgramFile, wording: WordingOptions) -> ProgramFile:
    """An untuned program takes the user's wording. A compiled one takes it only in another compile."""
    return file if file.compiled else file.model_copy(update={"deliberator": reworded(file.deliberator, wording)})


def _roles_of(program: Program) -> Mapping[Role, Model]:
    if not (file := file_of(program)).needs_model:
        return {}
    if program._connected is None:
        check_gate(file.deliberator, program._options)
        check_a_model_is_named(file, program._options)
        roles = connect_roles(program._options, file.models)
        check_readouts(file, roles)
        check_decision_models(file.deliberator, roles)
        program._connected = roles
    return program._connected


def _with_its_models(options: OptionsT, program: Program) -> OptionsT:
    """A `Program` keeps its models, unless the caller names another."""
    own = program._options
    names = (own.model_fields_set & RunOptions.model_fields.keys()) - options.model_fields_set
    if options.model is not None:
        names = {name for name in names if name.startswith("gate_") or name == "cache"}
    return options.model_copy(update={name: getattr(own, name) for name in names})
