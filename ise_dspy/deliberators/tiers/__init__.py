"""The cascade: tiers that score a scenario at a rising price, and the router that stops at the first sure one."""
