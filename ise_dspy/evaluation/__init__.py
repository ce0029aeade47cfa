"""Run a program over rows, and score it."""
