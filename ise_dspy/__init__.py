"""Compile a deliberator that decides whether a proactive assistant should speak up."""
