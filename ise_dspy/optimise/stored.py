from ise_dspy.optimise.result import Stored

__all__ = ["Stored"]
