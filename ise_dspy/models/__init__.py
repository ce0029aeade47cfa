"""Connect to a language model, and meter what it is asked."""
