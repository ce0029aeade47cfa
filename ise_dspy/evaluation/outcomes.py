"""Run a deliberator over labelled rows."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.stages.adapter import BadReply
from ise_dspy.deliberators.stages.speech import Label
from ise_dspy.deliberators.stages.stage import logged_calls, trace_of
from ise_dspy.deliberators.tiers.readout import Evidence, Exit, MissingEvidenceError
from ise_dspy.errors import TooLongError
from ise_dspy.evaluation.parallel import in_order
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.programs.roles import Models
from ise_dspy.programs.verdict import Spend, as_our_errors, cause_of

MAX_NAMED = 10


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
    evidence: Mapping[Exit, Evidence] | None = None
    first_look: Spend | None = None

    def spent_by(self, exit_: Exit) -> Spend:
        return self.first_look if self.first_look and exit_ == "gate" else self.spend

    @property
    def acts(self) -> bool:
        """The answer that is scored. A bad reply scores as the wrong one."""
        return self.decision == "ACT" if self.decision else not self.row.act

    def to_json(self) -> dict[str, Any]:
        """The one shape of a per-row prediction."""
        row = {name: getattr(self.row, name) for name in ("id", "scenario", "label", "category", "group", "weight")}
        verdict = {name: getattr(self, name) for name in _VERDICT_KEYS}
        verdict |= {} if self.screened is None else {"screened": self.screened}
        return {**row, **verdict, **asdict(self.spend), "trace": list(self.trace)}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Outcome":
        row = Row(**{name: record[name] for name in ("id", "scenario", "label", "category", "group", "weight")})
        spend = Spend(**{name: record[name] for name in Spend.__slots__})
        verdict = {name: record[name] for name in _VERDICT_KEYS}
        return cls(row, **verdict, screened=record.get("screened"), spend=spend, trace=record["trace"])


_VERDICT_KEYS = ("decision", "probability", "own_decision", "bad_reply", "deliberated")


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

    def run(row: Row) -> Outcome:
        verdict: dict[str, Any]
        with models.in_use(), logged_calls() as calls, as_our_errors():
            try:
                result = module(scenario=row.scenario)
                verdict = {name: result[name] for name in ("decision", "probability", "own_decision")}
                found = result.evidence
            except BadReply as error:
                verdict, found = {"decision": None, "bad_reply": cause_of(error)}, module.evidence_in(calls)
            except MissingEvidenceError as error:
                verdict, found = {"decision": None, "bad_reply": f"{error}."}, {}
            except TooLongError as error:
                too_long[row.id] = error
                verdict, found = {"decision": None, "bad_reply": str(error)}, module.evidence_in(calls)
        advance()
        return Outcome(
            row,
            **verdict,
            deliberated=len(calls) > 1 if module.gate else None,
            screened=bool(verdict["decision"]) and not found
            if module.calibration and module.calibration.screen
            else None,
            spend=Spend.of(calls),
            first_look=Spend.of(calls[:1]) if module.gate else None,
            trace=trace_of(calls) if traces else (),
            evidence=found if evidence else None,
        )

    with progress.task(title, len(rows)) as advance, closing(in_order(run, rows, models)) as results:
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
    names = ", ".join(outcome.row.id for outcome in failed[:MAX_NAMED]) + ", …" * (len(failed) > MAX_NAMED)
    first = "Why" if len(failed) == 1 else "The first one's cause"
    return [f"Rows without a verdict, scored as wrong: {len(failed):,} ({names}). {first}: {failed[0].bad_reply}"]
