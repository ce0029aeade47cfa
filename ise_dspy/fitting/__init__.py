"""Fit readouts, a screen, bands and a threshold to what a model has already said. Nothing here makes a call."""
