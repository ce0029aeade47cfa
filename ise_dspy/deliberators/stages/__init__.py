"""One call to a model: its signature, its prompt, and the reading of its reply."""
