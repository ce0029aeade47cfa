"""The table of scores: all that it takes to choose a threshold and to report on it. It holds no scenario's text."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, model_validator

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.tiers.readout import ModelTier
from ise_dspy.deliberators.tiers.tier import EVERY_ROW, Band, passes_on
from ise_dspy.fitting.goal import Groups
from ise_dspy.stats.rates import Flags, Floats, cells_of
from ise_dspy.stats.score import PerDecision, Tally

MODEL_TIERS = get_args(ModelTier)
Bands = Mapping[str, Band]
DECIMALS = 6  # Scores are rounded as they are made, so that a stored table gives what the compile did.


def _column(kind: type) -> tuple[PlainValidator, PlainSerializer]:
    def listed(values: Any) -> list[float | None]:
        return [None if value != value else int(value) if value % 1 == 0 else value for value in values.tolist()]

    return PlainValidator(lambda values: np.fromiter(values, kind)), PlainSerializer(listed)


Numbers = Annotated[Floats, *_column(float)]
Marks = Annotated[Flags, *_column(bool)]


class Columns(BaseModel):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Labels(Columns):
    """What is known of each row. `source` and `category` are empty where no row has one.

    `model_act` is the labelling model's label, or NaN. A row that `only_teaches` sets no threshold. A `shared` test row
    has a group in common with the development rows. `correction` holds the signed weights of prediction-powered
    inference, which apply to `model_act`.
    """

    act: Marks
    weight: Numbers
    group: Numbers
    source: list[str | None] = []
    category: list[str | None] = []

    model_act: Numbers | None = None
    only_teaches: Marks | None = None
    shared: Marks | None = None
    correction: Numbers | None = Field(None, exclude=True)

    @classmethod
    def of(cls, rows: Sequence[Row], shared: Collection[str] = ()) -> Self:
        biased = np.array([row.biased_feedback for row in rows])
        model_act = np.array([row.model_label == "ACT" if row.model_label else np.nan for row in rows], float)
        sources, categories = [row.label_source for row in rows], [row.category for row in rows]
        return cls(
            act=np.array([row.act for row in rows]),
            weight=np.array([row.weight for row in rows]),
            group=np.unique([row.group for row in rows], return_inverse=True)[1],
            source=[*sources] if any(sources) else [],
            category=categories if any(categories) else [],
            model_act=None if np.isnan(model_act).all() else model_act,
            only_teaches=biased if biased.any() and not biased.all() else None,
            shared=np.isin([row.id for row in rows], list(shared)) if shared else None,
        )

    @property
    def predicted(self) -> Floats:
        return np.full(len(self.act), np.nan) if self.model_act is None else self.model_act

    def only(self, where: Flags) -> Self:
        """The other rows stay, with no weight. Those that are left are weighted to keep each label's true share."""
        whole, left = (np.bincount(self.act, weights, 2) for weights in (self.weight, self.weight * where))
        scale = np.divide(whole, left, out=np.zeros(2), where=left > 0)
        return self.but(weight=self.weight * where * scale[self.act.astype(int)])

    @property
    def groups(self) -> Groups:
        """Kish's effective counts: a group is one draw, and a few heavy ones are worth fewer than their number."""

        def effective(weights: Floats) -> float:
            totals = np.bincount(self.group.astype(int), weights)
            return float(totals.sum() ** 2 / (totals**2).sum()) if totals.any() else 0.0

        return Groups(effective(self.weight * self.act), effective(self.weight * ~self.act), effective(self.weight))

    def cells(self, probability: Floats, threshold: float) -> Floats:
        return cells_of(self.act, self.said(probability, threshold), self.weight)

    def said(self, probability: Floats, threshold: float | Floats) -> Flags:
        """A bad reply scores as the wrong answer."""
        return np.where(np.isnan(probability), ~self.act, probability >= threshold)


class Scores(Columns):
    """One tier's P(ACT) for each row, NaN after a bad reply, and what a row has `spent` if it is settled there.

    On development rows `out_of_fold` is unbiased, and `refitted`, where it differs, is from the readout that will run.
    A screen marks the rows that may be `danger`, and those of them that are `urgent`.
    """

    out_of_fold: Numbers
    refitted: Numbers | None = None
    out_of_distribution: Marks | None = None
    danger: Marks | None = None
    urgent: Marks | None = None
    spent: dict[str, Numbers] = {}
    seconds: Numbers | None = Field(None, exclude=True)  # Two runs of one compile write the same file.

    @classmethod
    def of(cls, probability: Any, spent: Mapping[str, Floats], **columns: Any) -> Self:
        stored = {name: column for name, column in spent.items() if name != "seconds"}
        return cls(out_of_fold=probability, spent=stored, seconds=spent.get("seconds"), **columns)

    @model_validator(mode="after")
    def _only_a_cost_is_unknown(self) -> Self:
        if any(np.isnan(column).any() for name, column in self.spent.items() if name != "cost"):
            raise ValueError("a row lacks its calls or its tokens")
        return self

    def passes_on(self, band: Band, by: str = "out_of_fold") -> Flags:
        return passes_on(self.column(by), band, self.marks("out_of_distribution"), self.marks("danger"))

    def marks(self, name: str) -> Flags:
        return self.column(name).astype(bool)

    def column(self, name: str) -> Floats:
        if name == "refitted":
            return self.out_of_fold if self.refitted is None else self.refitted
        found = self.spent.get(name, getattr(self, name, None))
        return np.zeros(len(self.out_of_fold)) if found is None else found


class Method(Columns):
    """One way of deciding: its tiers' scores, in the order in which they run.

    A `searched` row may have taught its prompts, and a `left_out` one was not run. Behind a screen, the model was asked
    only about the rows that `max_band` passes on, so no band can be wider.
    """

    tiers: dict[str, Scores] = Field(min_length=1)
    searched: Marks | None = None
    left_out: Marks | None = None
    max_band: Band = EVERY_ROW
    faults: dict[int, str] = {}

    @property
    def order(self) -> list[str]:
        return list(self.tiers)

    @property
    def screen(self) -> str | None:
        """The last tier that needs no call. It holds the screen's band, and those before it pass every row on."""
        return next((tier for tier in reversed(self.order) if tier not in MODEL_TIERS), None)

    def usable(self, labels: Labels, *, unseen: bool) -> Labels:
        """The rows that count: those that were run and, if `unseen`, that no search saw, unless those are too few."""
        searched = self.searched if unseen and not self.saw_all(labels) else None
        barred = [marks for marks in (self.left_out, searched, labels.only_teaches) if marks is not None]
        return labels.only(~np.any(barred, axis=0)) if barred else labels

    def saw_all(self, labels: Labels) -> bool:
        """Whether searches have seen every row of a label, which leaves no fair rows to set a threshold on."""
        if self.searched is None:
            return False
        barred = self.searched if self.left_out is None else self.searched | self.left_out
        return len(np.unique(labels.act[~barred])) < 2

    def exits(self, bands: Bands, by: str = "out_of_fold") -> Any:
        """The place in `order` at which each row is settled. A tier with no band passes every row on."""
        *early, last = self.order
        exits = np.full(len(self.tiers[last].out_of_fold), len(early))
        for place, tier in reversed([*enumerate(early)]):
            exits[~self.tiers[tier].passes_on(bands.get(tier, EVERY_ROW), by)] = place
        return exits

    def column(self, name: str, exits: Any) -> Floats:
        return np.choose(exits, [scores.column(name) for scores in self.tiers.values()])

    def probabilities(self, bands: Bands, by: str = "out_of_fold") -> Floats:
        return self.to_threshold(self.exits(bands, by), by)

    def to_threshold(self, exits: Any, by: str = "out_of_fold") -> Floats:
        """Each row's P(ACT), from the tier that settles it, or 1 for danger that is told at any threshold."""
        told = self.column("urgent" if self.screen == self.order[-1] else "danger", exits)
        return np.where(told, 1.0, self.column(by, exits))

    def unguarded(self) -> "Method":
        """Without the check for danger, as a baseline is."""
        return self.but(tiers={name: one.but(danger=None, urgent=None) for name, one in self.tiers.items()})

    def screen_alone(self) -> "Method":
        return Method(tiers={name: scores for name, scores in self.tiers.items() if name not in MODEL_TIERS})

    def tally(self, labels: Labels, exits: Any, threshold: float | Floats) -> Tally:
        probability = self.to_threshold(exits)
        return Tally(
            act=labels.act,
            said=labels.said(probability, threshold),
            weight=labels.weight,
            group=labels.group,
            category=labels.category,
            faults={row: self.faults.get(row, "") for row in np.flatnonzero(np.isnan(probability)).tolist()},
            spent={name: self.column(name, exits) for name in (*PerDecision.model_fields, "seconds")},
            screened=exits <= self.order.index(self.screen) if self.screen else None,
            deliberated=exits == len(self.tiers) - 1 if "gate" in self.tiers else None,
        )


class Table(Columns):
    """The development rows or the test rows, and each method's scores on them."""

    labels: Labels
    methods: dict[str, Method]

    @model_validator(mode="after")
    def _columns_are_whole(self) -> Self:
        parts = [self.labels, *self.methods.values(), *(s for m in self.methods.values() for s in m.tiers.values())]
        values = [value for part in parts for _, value in part]
        values += [column for value in values if isinstance(value, dict) for column in value.values()]
        columns = [value for value in values if isinstance(value, np.ndarray) or (isinstance(value, list) and value)]
        if {*map(len, columns)} != {rows := len(self.labels.act)} or not rows:
            raise ValueError("its columns differ in length, or are empty")
        if not ((self.labels.weight > 0).all() and np.isin(self.labels.group, range(rows)).all()):
            raise ValueError("a row lacks its weight or its group")
        if any(((column < 0) | np.isinf(column)).any() for column in columns if isinstance(column, np.ndarray)):
            raise ValueError("it holds a number that is negative or infinite")
        if any(method.left_out is not None and method.left_out.all() for method in self.methods.values()):
            raise ValueError("every row is left out")
        return self
