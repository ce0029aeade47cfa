"""What a compile found. `ise compile --json` prints it, and the program file keeps all but the time and usage."""

from collections.abc import Iterator
from typing import Self

from pydantic import BaseModel

from ise_dspy.data.rows import Label
from ise_dspy.deliberators.stage_state import Origin
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.fitting.figures import Figures
from ise_dspy.fitting.scorebook import Scorebook
from ise_dspy.fitting.table import Bands, Labels, Method
from ise_dspy.models.meter import Usage
from ise_dspy.stats.intervals import Gain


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

    @classmethod
    def between(cls, before: State, after: State) -> list[Self]:
        return [
            cls(
                stage=name,
                before=before.stages[name].signature.instructions,
                after=stage.signature.instructions,
                demos=[demo.origin for demo in stage.demos],
            )
            for name, stage in after.stages.items()
        ]


class Recompile(BaseModel):
    """Whether the starting program was `kept`, and why. The F1s and the `gain` are on the test rows."""

    kept: bool
    reason: str
    starting_f1: float | None = None
    new_f1: float | None = None
    gain: Gain | None = None

    def __str__(self) -> str:
        what = "was kept, with its own threshold" if self.kept else "was replaced"
        said = f"The starting program {what}: {self.reason}."
        if self.starting_f1 is None:
            return said
        return f"{said} Its test F1 is {self.starting_f1:.3f}, and the new one's is {self.new_f1:.3f}."


class Result(Figures):
    unstored = Figures.unstored | {
        "usage": True,
        "usage_by_step": True,
        "effect": {name: {"__all__": {"scenario"}} for name in ("mended_examples", "broken_examples")},
    }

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


class Stored(Result):
    """A result as a program file keeps it, with its `scores` if it holds any."""

    scores: Scorebook | None = None

    @property
    def bands(self) -> Bands:
        screen = self.development()[1].screen if self.scores else None
        return {tier: band for tier, band in ((screen, self.screen_band), ("gate", self.band)) if tier and band}

    @property
    def calls_model(self) -> bool:
        return not (self.scores and self.scores.budget.forbids_calls)

    @property
    def programs(self) -> list[str]:
        """The methods that are not baselines. `calibrated` is left out where it is the same as `compiled`."""
        kept = not self.screen and self.calls_model and all(one.chosen for one in self.finalists[:1])
        return [name for name in ("compiled", *(() if kept else ["calibrated"]), "untuned") if name in self.test]

    def development(self, name: str = "compiled") -> tuple[Labels, Method]:
        assert self.scores is not None
        return self.scores.development.labels, self.scores.method(self.scores.development, name)


def what_it_reads(cascade: Cascade) -> Iterator[str]:
    """A notice of what a program's screen reads, if it has one."""
    if len(cascade.screen) > 1 and (encoder := cascade.danger.encoder):
        yield f"The screen reads words and meaning, with the encoder {encoder.name}."
    elif encoder := cascade.danger.encoder:
        yield f"The encoder {encoder.name} added nothing to the words out of fold, so it only checks for danger."
    elif cascade.screen:
        yield "The screen reads words alone, so it may miss danger that is told in unusual words."
