from ise_dspy.data.load import load_rows
from ise_dspy.data.options import DataOptions


def rows_of(dataset):
    """The rows of one split of what `load_dataset` returned."""
    return load_rows(dataset, DataOptions(), "all")[0]
