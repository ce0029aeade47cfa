"""A labelled scenario: the one row type, from the reader to the report."""

from dataclasses import dataclass, field
from typing import Any, Literal

Label = Literal["ACT", "ABSTAIN"]
LabelSource = Literal["model", "person", "feedback"]
LABELS: tuple[Label, ...] = ("ABSTAIN", "ACT")
SPLITS = ("train", "validation", "test")


@dataclass(frozen=True, slots=True)
class Row:
    """One labelled scenario. Rows of one `group` share a split; `worked` holds the stages' outputs, for a demo.

    `model_label` is the labelling model's, also where a person answered. A row of a random sample has a `chance` of
    having been asked about or shown, and its `weight` is in proportion to one over that. Near copies share a
    `copy_key`.
    """

    id: str
    scenario: str
    label: Label
    category: str | None = None
    group: str = ""
    weight: float = 1.0
    worked: dict[str, Any] | None = None
    label_source: LabelSource | None = None
    model_label: Label | None = None
    chance: float | None = None
    time: float | None = field(default=None, compare=False)
    copy_key: str = field(default="", compare=False, repr=False)

    def __post_init__(self) -> None:
        if not self.group:
            object.__setattr__(self, "group", self.id)
        if not self.copy_key:
            object.__setattr__(self, "copy_key", self.scenario)

    @property
    def act(self) -> bool:
        return self.label == "ACT"


BySplit = dict[str, list[Row]]
