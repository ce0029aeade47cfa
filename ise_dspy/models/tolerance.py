from ise_dspy.models.negotiation import ModelWarning

__all__ = ["ModelWarning"]
