"""The deliberators."""
