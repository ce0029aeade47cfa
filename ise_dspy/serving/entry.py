"""One event on its way to the log, and the verdict that it leaves with."""

import json
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ise_dspy.data.log import MAX_USER_CHARACTERS
from ise_dspy.deliberators.records import Scenario
from ise_dspy.errors import InputError
from ise_dspy.models.forks import renew_in_every_process
from ise_dspy.programs.verdict import Decider, Verdict

EXPLORED = "Chosen at random among the ABSTAINs, to learn what the user would have wanted."


@dataclass(frozen=True, kw_only=True)
class ServedVerdict(Verdict):
    """A verdict with the `id` that feedback refers to."""

    id: str


class _Lots(random.Random):
    """Seeded afresh in each process, or replicas would explore the same turns. The system's costs a call each draw."""

    def renew(self) -> None:
        self.seed()


renew_in_every_process(lots := _Lots())


def _new_id() -> str:
    return f"{time.time_ns() // 1000:014x}{lots.getrandbits(72):018x}"


@dataclass(slots=True)
class Entry:
    """`calls` and `cost` are what was really sent. An entry with no `verdict` is a failure, of the kind `fault`."""

    user: str
    program: str
    scenario: str | None
    threshold: float | None
    calibrated: bool
    stranger: bool | None
    id: str = field(default_factory=_new_id)
    began: float = field(default_factory=time.monotonic)
    verdict: Verdict | None = None
    probability: float | None = None
    chance: float = 0.0
    calls: int = 0
    cost: float | None = 0.0
    fault: str | None = None

    @property
    def age(self) -> float:
        return time.monotonic() - self.began

    def settle(self, verdict: Verdict, explore: float = 0.0) -> None:
        """Take a scored verdict. An ABSTAIN is shown after all with the chance `explore`."""
        self.probability, self.chance = verdict.probability, 1.0 if verdict.decision == "ACT" else explore
        if verdict.decision == "ABSTAIN" and lots.random() < explore:
            own = verdict.own_decision if verdict.decided_by == "model" else "ACT"
            verdict = replace(verdict, decision="ACT", own_decision=own, rationale=EXPLORED, decided_by="explore")
        self.verdict = verdict

    def silence(self, by: Decider, why: str) -> None:
        """ABSTAIN, whatever the scenario says."""
        self.verdict = Verdict("ABSTAIN", 0.0, self.threshold, self.calibrated, "ABSTAIN", why, [], 0, by)
        self.probability, self.chance = None, 0.0

    def served(self) -> ServedVerdict:
        return ServedVerdict(**vars(self.verdict), id=self.id)

    def row(self, now: float) -> dict[str, Any]:
        verdict = self.verdict
        return {
            "id": self.id,
            "time": now,
            "user": self.user,
            "program": self.program,
            "scenario": self.scenario,
            "decision": verdict and verdict.decision,
            "decided_by": verdict and verdict.decided_by,
            "probability": self.probability,
            "threshold": verdict.threshold if verdict else self.threshold,
            "chance": self.chance,
            "stranger": self.stranger,
            "calls": self.calls,
            "cost": self.cost,
            "latency": self.age,
            "fault": self.fault,
        }


def checked_user(user: object) -> str:
    """Events that name no user are all one user's."""
    name = "" if user is None else str(user)
    if not (isinstance(user, str | int | None) and len(name) <= MAX_USER_CHARACTERS and name.isprintable()):
        raise InputError(f"A user is an id of at most {MAX_USER_CHARACTERS} printable characters, as text or a number.")
    return name


def as_logged(scenario: Scenario, text: str, fields: Sequence[str]) -> str:
    """A record stays one, so that a recompile finds its fields, but only those that the program reads are kept."""
    if isinstance(scenario, Mapping):
        values = {str(name).strip().lower(): value for name, value in scenario.items()}
        record = {str(name): values.get(str(name).strip().lower()) for name in fields or scenario}
        return json.dumps(record, ensure_ascii=False, default=str).encode("utf-8", "replace").decode()
    return text.replace("\0", "\ufffd")  # PostgreSQL cannot store it.
