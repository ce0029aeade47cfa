"""The five steps of a compile: split, score, search, choose and test."""
