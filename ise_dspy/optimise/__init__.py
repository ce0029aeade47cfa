"""Compile a program: its five steps, its search and its optimisers."""
