"""A labelled scenario: the one row type, from the reader to the report."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

Label = Literal["ACT", "ABSTAIN"]
LabelSource = Literal["model", "person", "feedback"]
LABELS: tuple[Label, ...] = ("ABSTAIN", "ACT")
SPLITS = ("train", "validation", "test")
Item = TypeVar("Item")
Key = TypeVar("Key")


@dataclass(frozen=True, slots=True)
class Row:
    """One labelled scenario. Rows of one `group` share a split, and near copies share a `copy_key`.

    `worked` holds the stages' outputs, for a demo. `model_label` is the labelling model's label, even where a person
    gave another. A row of a random sample has the `chance` with which it was drawn, and is weighted by its inverse.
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

    @property
    def biased_feedback(self) -> bool:
        """Users rate only what they were shown, so feedback that was not drawn at random says little about rates."""
        return self.label_source == "feedback" and not self.chance


BySplit = dict[str, list[Row]]


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items under their keys, in the order first seen."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
