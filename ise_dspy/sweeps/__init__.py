"""Compile every cell of a recipe, here or on a cluster, into a folder that a later run can go on with."""
