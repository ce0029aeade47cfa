from ise_dspy.sweeps.sweep import sweep

__all__ = ["sweep"]
