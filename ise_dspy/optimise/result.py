"""What a compile found. `ise compile --json` prints it, and the program file keeps all but the time and usage."""

from typing import Any

from pydantic import BaseModel

from ise_dspy.data.rows import Label
from ise_dspy.deliberators.stage_state import Origin
from ise_dspy.deliberators.state import State
from ise_dspy.fitting.figures import Figures
from ise_dspy.models.meter import Usage
from ise_dspy.optimise.incumbent import Recompile


class Finalist(BaseModel):
    """Its out-of-fold F1 on `rows` development rows that no search tuned on, and its mean tokens a decision."""

    name: str
    f1: float
    rows: int
    tokens: float
    meets_goal: bool
    chosen: bool
    lost_because: str | None = None

    @property
    def title(self) -> str:
        return "the starting prompt" if self.name == "incoming" else self.name

    def lose(self, because: str) -> None:
        self.chosen, self.lost_because = False, because


class Example(BaseModel):
    """A development row. The program file keeps its id alone."""

    id: str
    label: Label
    scenario: str = ""


class Effect(BaseModel):
    """How many held-out rows the chosen prompt mended and broke, against the starting one, with a few of each."""

    rows: int
    mended: int
    broke: int
    mended_examples: list[Example]
    broken_examples: list[Example]


class SearchSummary(BaseModel):
    tried: int
    ended: str
    mistakes_found: int | None = None
    mistakes_shown: int | None = None
    rows_read: int | None = None


class StageChange(BaseModel):
    stage: str
    before: str
    after: str
    demos: list[Origin]


class Result(Figures):
    variant: str
    optimiser: str
    model: str
    data: str
    limit: int | None = None
    screen: bool = False
    tiers: list[str] = []
    encoder: str | None = None
    against_policy: list[str] = []
    reads_hidden_state: bool
    search: SearchSummary
    finalists: list[Finalist]
    changes: list[StageChange]
    guide: str | None = None
    effect: Effect | None = None
    recompile: Recompile | None = None
    advice: list[str] = []
    notices: list[str]
    warnings: list[str]
    usage: Usage = Usage()
    usage_by_step: dict[str, Usage] = {}

    @property
    def kept(self) -> bool:
        """Whether a recompile left the starting program as it was."""
        return bool(self.recompile and self.recompile.kept)

    def stored(self) -> dict[str, Any]:
        stored = super().stored()
        for kind in ("mended_examples", "broken_examples") if self.effect else ():
            for example in stored["effect"][kind]:
                del example["scenario"]
        return stored


def changes_between(before: State, after: State) -> list[StageChange]:
    return [
        StageChange(
            stage=name,
            before=before.stages[name].signature.instructions,
            after=stage.signature.instructions,
            demos=[demo.origin for demo in stage.demos],
        )
        for name, stage in after.stages.items()
    ]
