"""Compile programs and sweep over them."""
