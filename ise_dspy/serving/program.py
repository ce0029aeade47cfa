"""A program as a service holds it: named in the log, and with its second question."""

import hashlib
from typing import Any

from ise_dspy.deliberators.stages.stage import Stage
from ise_dspy.deliberators.tiers.danger import Danger
from ise_dspy.errors import InputError
from ise_dspy.evaluation.drift import expected_of
from ise_dspy.models.connect import DEFAULT_MODEL
from ise_dspy.programs.program import Source, file_of, models_of, open_program
from ise_dspy.programs.signatures import load_signatures
from ise_dspy.programs.verdict import as_our_errors
from ise_dspy.serving.options import ServiceOptions

TIMEOUT, EMBEDDED_TIMEOUT = 30.0, 300.0


class ServedProgram:
    def __init__(self, source: Source, options: ServiceOptions) -> None:
        self.program = open_program(source, options)
        state, models = file_of(self.program).deliberator, models_of(self.program)
        self.module, self.record_fields = self.program.module, state.record_fields
        if options.fallback == "screen" and not (state.calibration and state.calibration.screen):
            raise InputError("--fallback screen needs a program with a screen. Compile it with --screen.")
        self._model = models.name
        self.can_ask = bool(models.roles) and models.name != DEFAULT_MODEL  # That one's own answers are at chance.
        self.timeout = options.timeout or (EMBEDDED_TIMEOUT if models.roles and models.target.embedded else TIMEOUT)
        self.id = hashlib.sha256((self._model + state.model_dump_json()).encode()).hexdigest()[:12]
        self.danger = state.calibration.danger if state.calibration else Danger()
        if self.danger.encoder:  # Load it now, so that no event waits for it, and a missing one stops the start.
            with as_our_errors():
                self.danger.encoder.pinned()
        wording = load_signatures({"urgency": "urgency"}, state.language, overrides=options.signatures)
        self.question = Stage("urgency", wording["urgency"], state.policy, state.language)

    def row(self) -> dict[str, Any]:
        expected = expected_of(file_of(self.program))
        stored = expected and expected.model_dump_json()
        return {"id": self.id, "variant": self.program.variant, "model": self._model, "expected": stored}
