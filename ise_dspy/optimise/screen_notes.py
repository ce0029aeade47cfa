from ise_dspy.optimise.result import what_it_reads

__all__ = ["what_it_reads"]
