"""Read, check and split labelled scenarios."""
