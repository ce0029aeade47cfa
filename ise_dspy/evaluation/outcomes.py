"""Run a deliberator over labelled rows."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from itertools import islice, starmap
from typing import Any

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.stages.evidence import Evidence
from ise_dspy.deliberators.stages.speech import Label
from ise_dspy.deliberators.stages.stage import trace_of
from ise_dspy.errors import BadReplyError, IseError, TooLongError
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.evaluation.runner import Attempt, run_each
from ise_dspy.programs.roles import Models
from ise_dspy.programs.verdict import Spend

MAX_NAMED = 10
_ROW_KEYS = ("id", "scenario", "label", "category", "group", "weight")
_VERDICT_KEYS = ("decision", "probability", "own_decision", "bad_reply", "deliberated")


@dataclass(frozen=True, slots=True)
class Outcome:
    """What happened on one row: a verdict, or else a `bad_reply` with its cause."""

    row: Row
    decision: Label | None
    probability: float | None = None
    own_decision: Label | None = None
    bad_reply: str | None = None
    deliberated: bool | None = None  # Whether it went past the gate, where there is one.
    screened: bool | None = None  # Whether the screen settled it, where there is one.
    spend: Spend = field(default_factory=Spend)
    trace: Sequence[dict[str, Any]] = ()
    evidence: Mapping[str, Evidence] | None = None
    first_look: Spend | None = None

    def spent_by(self, tier: str) -> Spend:
        return self.first_look if self.first_look and tier == "gate" else self.spend

    @property
    def acts(self) -> bool:
        """The answer that is scored. A bad reply scores as the wrong one."""
        return self.decision == "ACT" if self.decision else not self.row.act

    def to_json(self) -> dict[str, Any]:
        """A line of a file of predictions."""
        row = {name: getattr(self.row, name) for name in _ROW_KEYS}
        verdict = {name: getattr(self, name) for name in _VERDICT_KEYS}
        verdict |= {} if self.screened is None else {"screened": self.screened}
        return {**row, **verdict, **asdict(self.spend), "trace": list(self.trace)}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Outcome":
        row = Row(**{name: record[name] for name in _ROW_KEYS})
        spend = Spend(**{name: record[name] for name in Spend.__slots__})
        verdict = {name: record[name] for name in _VERDICT_KEYS}
        return cls(row, **verdict, screened=record.get("screened"), spend=spend, trace=record["trace"])


def always_act(rows: Sequence[Row]) -> list[Outcome]:
    return [Outcome(row, "ACT", 1.0) for row in rows]


def run_rows(
    module: Deliberator,
    rows: Sequence[Row],
    models: Models,
    *,
    title: str = "Deciding",
    progress: Progress = QUIET,
    traces: bool = False,
    evidence: bool = False,
    give_up_after: int | None = None,
) -> list[Outcome]:
    """An outcome for every row. An outage or a spent budget is raised, never scored.

    Traces and evidence are large, so they are kept only on request. If the first `give_up_after` replies are all bad,
    only those are returned.
    """
    too_long: dict[str, TooLongError] = {}

    def outcome(row: Row, attempt: Attempt) -> Outcome:
        advance()
        result, calls = attempt.result, attempt.calls
        verdict: dict[str, Any]
        if isinstance(result, IseError):
            if isinstance(result, TooLongError):
                too_long[row.id] = result
            elif not isinstance(result, BadReplyError):
                raise result
            verdict = {"decision": None, "bad_reply": getattr(result, "cause", None) or str(result)}
            found: Mapping[str, Evidence] = {"gate": calls[0].evidence} if module.gate and len(calls) > 1 else {}
        else:
            verdict = {name: result[name] for name in ("decision", "probability", "own_decision")}
            found = result.evidence
        has_screen = module.calibration and module.calibration.screen
        return Outcome(
            row,
            **verdict,
            deliberated=len(calls) > 1 if module.gate else None,
            screened=bool(verdict["decision"]) and not found if has_screen else None,
            spend=Spend.of(calls),
            first_look=Spend.of(calls[:1]) if module.gate else None,
            trace=trace_of(calls) if traces else (),
            evidence=found if evidence else None,
        )

    attempts = run_each(module, models, ((row, row.scenario) for row in rows))
    with progress.task(title, len(rows)) as advance, closing(attempts):
        results = starmap(outcome, attempts)
        outcomes = list(islice(results, give_up_after))
        if any(outcome.decision for outcome in outcomes):
            return outcomes + list(results)
    usage = models.meter.usage
    if outcomes and all(one.row.id in too_long for one in outcomes) and not (usage.output_tokens or usage.cached_calls):
        name = outcomes[0].row.id  # The model has taken no prompt at all, which is no fault of one row.
        raise TooLongError(f"Row {name}: {too_long[name]}")
    return outcomes


def without_verdict(outcomes: Iterable[Outcome]) -> list[str]:
    """A warning that counts and names the rows that got no verdict, if there are any."""
    if not (failed := [outcome for outcome in outcomes if outcome.bad_reply]):
        return []
    names = ", ".join(outcome.row.id for outcome in failed[:MAX_NAMED]) + (", …" if len(failed) > MAX_NAMED else "")
    first = "Why" if len(failed) == 1 else "The first one's cause"
    return [f"Rows without a verdict, scored as wrong: {len(failed):,} ({names}). {first}: {failed[0].bad_reply}"]
