"""Rates, intervals and paired tests, on arrays of counts."""
