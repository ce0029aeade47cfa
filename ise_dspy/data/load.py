"""Load labelled scenarios: read and check them, split them, and sample them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Unpack

from ise_dspy.data.copies import join_copies, related_to
from ise_dspy.data.corpus import Corpus, read_corpus
from ise_dspy.data.facts import Facts
from ise_dspy.data.objects import dataset_dict
from ise_dspy.data.options import DataOptions
from ise_dspy.data.provenance import any_by_model, weigh_by_source
from ise_dspy.data.rows import SPLITS, BySplit, Row
from ise_dspy.data.sample import sample_rows, sample_splits
from ise_dspy.data.split import make_splits, split_notices
from ise_dspy.data.unseen import check_unseen, unseen, with_unseen_test
from ise_dspy.errors import unknown_name
from ise_dspy.keywords import DataKeywords

if TYPE_CHECKING:
    from datasets import DatasetDict


@dataclass(frozen=True)
class Splits:
    """`spare` holds the development rows that `--limit` left out."""

    train: list[Row]
    validation: list[Row]
    test: list[Row]
    spare: list[Row] = field(default_factory=list)
    facts: Facts = field(default_factory=Facts)

    @property
    def development(self) -> list[Row]:
        return self.train + self.validation

    def by_name(self) -> BySplit:
        return {"train": self.train, "validation": self.validation, "test": self.test}


def load_dataset(source: Any = "pidb-synth", **options: Unpack[DataKeywords]) -> DatasetDict:
    """Labelled scenarios as train, validation and test splits.

    `source` is a bundled name, a file, a folder, `hf:OWNER/NAME`, a public benchmark, a Dataset or DatasetDict, a
    DataFrame or a list of dicts; or a list of such sources, to join. The options are those of `DataOptions`.

    >>> data = load_dataset([{"text": f"Event {n}", "spoke": n % 2} for n in range(40)],
    ...                     scenario_column="text", label_column="spoke")
    >>> list(data), sum(data.num_rows.values())
    (['train', 'validation', 'test'], 40)
    """
    splits = load_splits(source, DataOptions.of(options))
    return dataset_dict(splits.by_name(), splits.facts)


def load_splits(
    source: Any,
    options: DataOptions | None = None,
    fitted_on: Collection[str] = (),
    record_fields: tuple[str, ...] = (),
) -> Splits:
    """Read and split anything that `load_dataset` takes. `Splits` that were loaded already pass through.

    `fitted_on` is a program file's record of its rows, none of which becomes a test row. Its `record_fields`
    keep their order, so that the same record is the same text.
    """
    options = options or DataOptions()
    if isinstance(source, Splits):
        return source
    return split_corpus(read_corpus(source, options, record_fields), options, fitted_on)


def load_rows(
    source: Any, options: DataOptions, split: str | None = None, fitted_on: Collection[str] = ()
) -> tuple[list[Row], Facts]:
    """Rows to evaluate on, at most `options.limit` of them: one split, or `all`.

    With no `split`, that is the test split of a source that has splits, and all the rows of one that has none.
    Rows in `fitted_on` are left out of both, and of the test split.
    """
    if split not in (*SPLITS, "all", None):
        raise unknown_name("split", str(split), (*SPLITS, "all"))
    corpus = read_corpus(source, options)
    chosen, facts = split or ("test" if corpus.given else "all"), corpus.facts
    if chosen == "all":
        rows = join_copies(corpus.rows)
    elif chosen != "train" and chosen in corpus.fixed & corpus.given.keys():
        rows = join_copies(corpus.given[chosen])  # It can be scored even where the rest cannot be split.
    else:
        splits, facts = _split(corpus, options, fitted_on if chosen == "test" else ())
        return limit_rows(splits[chosen], facts, options)
    if split in (None, "test"):
        kept = unseen(rows, [row for name in SPLITS[:2] for row in corpus.given.get(name, ())], fitted_on)
        check_unseen(kept, [] if kept else rows, facts.name)
        rows, facts = kept, replace(facts, fitted_test_rows=len(rows) - len(kept))
    return limit_rows(rows, facts, options)


def split_corpus(corpus: Corpus, options: DataOptions, fitted_on: Collection[str] = ()) -> Splits:
    """The splits are made before sampling, so a row is on the same side under every `--limit`."""
    whole, facts = _split(corpus, options, fitted_on)
    kept = whole = whole if corpus.prepared else weigh_by_source(whole)
    if options.limit is not None and options.limit < len(corpus.rows):
        kept = sample_splits(whole, options.limit, options.split_seed)
        facts = replace(facts, limit=options.limit, sampled_from=len(corpus.rows))

    taken, development = {row.id for rows in kept.values() for row in rows}, whole["train"] + whole["validation"]
    as_read = {row.id: row for row in corpus.rows}  # Joining copies has renamed groups, on each side in its own way.
    is_shared = related_to([as_read[row.id] for row in development])
    shared = tuple(row.id for row in kept["test"] if is_shared(as_read[row.id]))
    facts = replace(facts, model_scored=any_by_model(kept["test"]), shared_test_ids=shared)
    return Splits(**kept, spare=[row for row in development if row.id not in taken], facts=facts)


def _split(corpus: Corpus, options: DataOptions, fitted_on: Collection[str]) -> tuple[BySplit, Facts]:
    given = corpus.given or {"train": corpus.rows}
    made = make_splits(given, corpus.facts.name, options.split_seed)
    splits = with_unseen_test(made, corpus.fixed, fitted_on, options.split_seed)
    check_unseen(splits["test"], made["test"], corpus.facts.name)
    fitted = {row.id for row in made["test"]} - {row.id for row in splits["test"]}
    return splits, replace(corpus.facts, fitted_test_rows=len(fitted)).with_notes(*split_notices(made, given))


def limit_rows(rows: list[Row], facts: Facts, options: DataOptions) -> tuple[list[Row], Facts]:
    if options.limit is not None and options.limit < len(rows):
        facts = replace(facts, limit=options.limit, sampled_from=len(rows))
        rows = sample_rows(rows, options.limit, options.split_seed)
    return rows, replace(facts, model_scored=any_by_model(rows))
