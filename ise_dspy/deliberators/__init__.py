"""The deliberators: a `dspy.Module` for each variant, and all that it takes to run one.

An export copies this package as it is, so it imports nothing but DSPy, pydantic and, by relative imports, itself.
"""
