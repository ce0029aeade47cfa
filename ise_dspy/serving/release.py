"""A program as a service holds it: named in the log, and with its screen at hand."""

import hashlib
from typing import Any

from ise_dspy.deliberators.records import Scenario
from ise_dspy.deliberators.tiers.cascade import Route
from ise_dspy.errors import InputError
from ise_dspy.evaluation.drift import expected_of
from ise_dspy.programs.program import Source, file_of, models_of, open_program
from ise_dspy.programs.verdict import Verdict, check_threshold, checked_text
from ise_dspy.serving.entry import Entry, as_logged, checked_user
from ise_dspy.serving.options import ServiceOptions

TIMEOUT, EMBEDDED_TIMEOUT = 30.0, 300.0


class Release:
    def __init__(self, source: Source, options: ServiceOptions) -> None:
        self.program = open_program(source, options)
        self._module, self._log_text = self.program.module, options.log_text
        self._cascade = self._module.calibration
        self._screen = self._cascade.screen if self._cascade else None
        if options.fallback == "screen" and not self._screen:
            raise InputError("--fallback screen needs a program with a screen. Compile it with --screen.")
        models = models_of(self.program)
        self._model = models.name
        self.timeout = options.timeout or (EMBEDDED_TIMEOUT if models.roles and models.target.embedded else TIMEOUT)
        identity = self._model + file_of(self.program).deliberator.model_dump_json()
        self.id = hashlib.sha256(identity.encode()).hexdigest()[:12]

    def row(self) -> dict[str, Any]:
        expected = expected_of(file_of(self.program))
        stored = expected and expected.model_dump_json()
        return {"id": self.id, "variant": self.program.variant, "model": self._model, "expected": stored}

    def receive(self, scenario: Scenario, user: Any, threshold: float | None) -> tuple[Entry, Route, Verdict | None]:
        """An event's entry and its text, with the screen's verdict if it is sure."""
        check_threshold(threshold)
        fields, cascade = self._module.record_fields, self._cascade
        text = checked_text(scenario, fields)
        logged = as_logged(scenario, text, fields) if self._log_text else None
        given = None if threshold is None else float(threshold)
        entry = Entry(checked_user(user), self.id, logged, given, calibrated=cascade is not None, stranger=None)
        route = self._module.screen(text)
        entry.stranger = route.screen.out_of_distribution if route.screen else None
        return entry, route, None if route.next else Verdict.by_screen(route, self._module, given)

    def standing_in(self, route: Route, threshold: float | None) -> Verdict:
        return Verdict.by_screen(route, self._module, threshold)
