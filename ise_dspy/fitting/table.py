"""The table of scores: all that it takes to choose a threshold and to report on it. It holds no scenario's text."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, field_serializer, model_validator

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.tiers.readout import ModelTier
from ise_dspy.deliberators.tiers.tier import EVERY_ROW, Band, passes_on
from ise_dspy.fitting.goal import Groups
from ise_dspy.stats.rates import Flags, Floats, cells_of, effective_size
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
    """What is known of each row."""

    act: Marks
    weight: Numbers
    group: Numbers
    source: list[str | None] = []  # Empty where no row has one, as `category` is.
    category: list[str | None] = []
    model_act: Numbers | None = None  # The labelling model's label, or NaN.
    only_teaches: Marks | None = None  # These rows are fitted on, but have no say in a threshold.
    shared: Marks | None = None  # These test rows share a group with a development row.
    correction: Numbers | None = Field(None, exclude=True)  # Prediction-powered inference's weights on `model_act`.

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
        """The other rows get no weight, and these are reweighted to keep each label's true share."""
        whole, left = (np.bincount(self.act, weights, 2) for weights in (self.weight, self.weight * where))
        scale = np.divide(whole, left, out=np.zeros(2), where=left > 0)
        return self.but(weight=self.weight * where * scale[self.act.astype(int)])

    @property
    def groups(self) -> Groups:
        """The effective number of independent groups."""
        sides = self.weight * self.act, self.weight * ~self.act, self.weight
        return Groups(*(effective_size(np.bincount(self.group.astype(int), weights)) for weights in sides))

    def cells(self, probability: Floats, threshold: float) -> Floats:
        return cells_of(self.act, self.said(probability, threshold), self.weight)

    def said(self, probability: Floats, threshold: float | Floats) -> Flags:
        """A bad reply scores as the wrong answer."""
        return np.where(np.isnan(probability), ~self.act, probability >= threshold)


class Scores(Columns):
    """One tier's P(ACT) for each row. It is NaN after a bad reply."""

    out_of_fold: Numbers
    refitted: Numbers | None = None  # On development rows, from the readout that will run, which has seen them.
    out_of_distribution: Marks | None = None
    danger: Marks | None = None
    urgent: Marks | None = None  # Danger that is told at any threshold.
    spent: dict[str, Numbers] = {}  # What each row has taken, if it is settled here.

    @field_serializer("spent", mode="wrap")
    def _without_seconds(self, spent: dict[str, Floats], dump: Any) -> Any:
        """Two runs of one compile must write the same file."""
        return dump({name: column for name, column in spent.items() if name != "seconds"})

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
    """One way of deciding: its tiers' scores, in the order in which they run."""

    tiers: dict[str, Scores] = Field(min_length=1)
    searched: Marks | None = None  # Its prompts may have been tuned on these rows.
    left_out: Marks | None = None  # It was not run on these.
    max_band: Band = EVERY_ROW  # The model was asked only about the rows that a screen passes on at this band.
    faults: dict[int, str] = {}  # The cause of each bad reply, by row.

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
        """For each row, the index of the tier that settles it. A tier with no band passes every row on."""
        *early, last = self.order
        exits = np.full(len(self.tiers[last].out_of_fold), len(early))
        for place, tier in reversed([*enumerate(early)]):
            exits[~self.tiers[tier].passes_on(bands.get(tier, EVERY_ROW), by)] = place
        return exits

    def column(self, name: str, exits: Any) -> Floats:
        return np.choose(exits, [scores.column(name) for scores in self.tiers.values()])

    def probabilities(self, bands: Bands, by: str = "out_of_fold") -> Floats:
        return self.compared(self.exits(bands, by), by)

    def compared(self, exits: Any, by: str = "out_of_fold") -> Floats:
        """What a threshold is compared with: P(ACT) from the tier that settles a row, or 1 for danger that is told."""
        told = self.column("urgent" if self.screen == self.order[-1] else "danger", exits)
        return np.where(told, 1.0, self.column(by, exits))

    def unguarded(self) -> "Method":
        """Without the check for danger, as a baseline is."""
        return self.but(tiers={name: one.but(danger=None, urgent=None) for name, one in self.tiers.items()})

    def screen_alone(self) -> "Method":
        return Method(tiers={name: scores for name, scores in self.tiers.items() if name not in MODEL_TIERS})

    def tally(self, labels: Labels, exits: Any, threshold: float | Floats) -> Tally:
        probability = self.compared(exits)
        causes = [self.faults.get(row, "") if bad else None for row, bad in enumerate(np.isnan(probability))]
        return Tally(
            act=labels.act,
            said=labels.said(probability, threshold),
            weight=labels.weight,
            group=labels.group,
            category=np.array(labels.category or [None] * len(causes), object),
            bad_reply=np.array(causes, object),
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
