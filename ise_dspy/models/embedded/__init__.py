"""A chat model that runs inside this process. Start at `engine.py`."""
