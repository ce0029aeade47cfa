"""Load labelled scenarios: read and check them, split them, and sample them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ise_dspy.data.corpus import Corpus, read_corpus
from ise_dspy.data.options import DataOptions
from ise_dspy.data.provenance import outranking
from ise_dspy.data.rows import SPLITS, About, Row, Splits, dataset_dict, judged_by
from ise_dspy.data.sample import sample_rows, sample_splits, sampled_notice
from ise_dspy.data.split import join_duplicates, make_splits, uneven
from ise_dspy.errors import unknown_name

if TYPE_CHECKING:
    from datasets import DatasetDict


def load_dataset(source: Any = "pidb-synth", **options: Any) -> DatasetDict:
    """Labelled scenarios as train, validation and test splits.

    `source` is a bundled name, a file, a folder, `hf:OWNER/NAME`, a public benchmark, a Dataset or DatasetDict, a
    DataFrame or a list of dicts. The options are those of `DataOptions`.

    >>> data = load_dataset([{"text": f"Event {n}", "spoke": n % 2} for n in range(40)],
    ...                     scenario_column="text", label_column="spoke")
    >>> data.num_rows
    {'train': 24, 'validation': 6, 'test': 10}
    """
    return load(source, DataOptions.of(options))


def load(source: Any, options: DataOptions) -> DatasetDict:
    """`load_dataset`, with its options already checked."""
    return dataset_dict(*divide(read_corpus(source, options), options))


def load_with_spare(source: Any, options: DataOptions) -> tuple[DatasetDict, list[Row]]:
    """`load`, and the development rows that `--limit` leaves out.

    The source is read once: a generator is spent by then, and a log that has grown would be split another way.
    """
    corpus = read_corpus(source, options)
    splits, facts = divide(corpus, options)
    whole = splits if options.limit is None else divide(corpus, options.model_copy(update={"limit": None}))[0]
    taken = {row.id for rows in splits.values() for row in rows}
    return dataset_dict(splits, facts), [row for row in whole["train"] + whole["validation"] if row.id not in taken]


def load_rows(source: Any, options: DataOptions, split: str | None = None) -> tuple[list[Row], About]:
    """Rows to evaluate on, at most `options.limit` of them: one split, or `all`.

    With no `split`, that is the test split of a source that has splits, and all the rows of one that has none.
    """
    if split not in (*SPLITS, "all", None):
        raise unknown_name("split", str(split), (*SPLITS, "all"))
    corpus = read_corpus(source, options)
    split = split or ("test" if corpus.given else "all")
    if split == "all":
        rows = join_duplicates(corpus.rows)
    elif split in corpus.given and (split != "train" or len(corpus.given) == len(SPLITS)):
        rows = _grouped(corpus)[split]
    else:
        rows = make_splits(_grouped(corpus), corpus.about.name, options.split_seed, corpus.times)[split]
    rows, facts = limited(rows, corpus.about, options)
    return rows, facts.noting(*judged_by(rows))


def divide(corpus: Corpus, options: DataOptions) -> tuple[Splits, About]:
    """The three splits. They are made before sampling, so a row is on the same side under every `--limit`."""
    given = _grouped(corpus)
    splits = make_splits(given, corpus.about.name, options.split_seed, corpus.times)
    facts = corpus.about.noting(*_older_test_rows(splits, corpus), *uneven(splits, given, by_time=bool(corpus.times)))
    if not corpus.prepared:
        splits = outranking(splits)
    if options.limit is not None and options.limit < len(corpus.rows):
        splits = sample_splits(splits, options.limit, options.split_seed)
        facts = facts.noting(sampled_notice(options.limit, len(corpus.rows)))
    return splits, facts.noting(*judged_by(splits["test"]))


def limited(rows: list[Row], facts: About, options: DataOptions) -> tuple[list[Row], About]:
    if options.limit is None or options.limit >= len(rows):
        return rows, facts
    return sample_rows(rows, options.limit, options.split_seed), facts.noting(sampled_notice(options.limit, len(rows)))


def _grouped(corpus: Corpus) -> Splits:
    """The given splits, with duplicates in one group. Test rows are joined apart, so that they shape no other split."""
    given = corpus.given or {"train": corpus.rows}
    development = join_duplicates(given.get("train", []) + given.get("validation", []))
    joined = {row.id: row for row in development + join_duplicates(given.get("test", []))}
    return {split: [joined[row.id] for row in rows] for split, rows in given.items()}


def _older_test_rows(splits: Splits, corpus: Corpus) -> list[str]:
    if not corpus.times:
        return []
    if "test" in corpus.given:
        return ["The test split was given, or is a random sample, so --time-column did not choose it."]
    newest = max(corpus.times[row.id] for row in splits["train"])
    older = sum(corpus.times[row.id] < newest for row in splits["test"])
    return (
        [f"{older:,} test rows are older than some training rows, to keep groups and duplicates whole."]
        if older
        else []
    )
