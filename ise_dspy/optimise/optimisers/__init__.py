"""The optimisers: DSPy's own, each set up to search for F1."""
