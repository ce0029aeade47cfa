"""What the reader found out about the data. Code reads the fields, and people read the `notices` made from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

ASK = "For figures against people's labels, get a random sample of them with `ise label --ask 100`."
_EXPLORE = "Serve with --explore 0.05, or label a random sample of the log with `ise label LOG --ask 100`."
ONLY_ACTS = (
    "The feedback covers only ACTs, so it holds no miss. It cannot measure recall or the FPR, its F1 is too high, and "
    f"a program that is compiled on it learns to act less. {_EXPLORE}"
)
UNEXPLORED = f"No rated ABSTAIN was chosen at random, so recall and the FPR on this feedback may be biased. {_EXPLORE}"


@dataclass(frozen=True, slots=True)
class Facts:
    name: str = "data"
    record_fields: tuple[str, ...] = ()
    """The fields of the scenarios, if they are records."""
    records_only: bool = False
    """There are such fields, and no scenario is plain text."""
    notes: tuple[str, ...] = ()
    """Remarks that no code acts on, such as credit and the files that were not read."""
    unexplored: bool = False
    """Every label is feedback from a service that did not explore."""
    only_acts: bool = False
    """That feedback is all on ACTs, so it holds no miss."""
    sampled_test: bool = False
    """The test rows are a random sample that people answered."""
    rated_test: bool = False
    """The test rows are a random sample of users' feedback."""
    model_scored: bool = False
    """A model labelled rows that are scored."""
    shared_test_ids: tuple[str, ...] = ()
    """The test rows that share a group with a development row, or are a near copy of one."""
    fitted_test_rows: int = 0
    """How many rows were kept out of the test because the program was fitted on them."""
    limit: int | None = None
    """The number of rows that `--limit` sampled, out of `sampled_from`. None if it left no row out."""
    sampled_from: int = 0

    def with_notes(self, *notes: str) -> Self:
        return replace(self, notes=tuple(dict.fromkeys(self.notes + notes)))

    @property
    def notices(self) -> tuple[str, ...]:
        """What to print with every result from this data."""
        return (*self.notes, *self._rendered())

    def _rendered(self) -> Iterator[str]:
        if self.unexplored:
            yield ONLY_ACTS if self.only_acts else UNEXPLORED
        if self.sampled_test or self.rated_test:
            whose = "people's random sample" if self.sampled_test else "rated decisions"
            yield f"The test rows are from {whose}, weighted by their chance. Other labels only teach."
        if self.shared_test_ids:
            yield (
                f"{len(self.shared_test_ids):,} test rows share a group or a text with a development row, which "
                "flatters their scores."
            )
        if self.fitted_test_rows:
            yield f"{self.fitted_test_rows:,} rows are not scored, since a program was fitted on them or their copies."
        if self.limit:
            yield (
                f"--limit sampled {self.limit:,} of {self.sampled_from:,} rows, and weighted them so that figures "
                "reflect the true share of ACT."
            )
        if self.model_scored:
            yield (
                "A model labelled rows that are scored, so each figure is agreement with model labels, not accuracy. "
                + ASK
            )
