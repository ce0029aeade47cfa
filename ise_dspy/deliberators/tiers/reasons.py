from .words import STOP_WORDS

__all__ = ["STOP_WORDS"]
