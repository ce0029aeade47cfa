from .signature import OwnSignature

__all__ = ["OwnSignature"]
