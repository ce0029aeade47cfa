"""A deliberator bound to its models, and its file format."""
