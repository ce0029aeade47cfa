"""One turn of the loop, in simulation: serve, let users rate what they are shown, and compile on the log."""

import random
from unittest.mock import patch

import ise_dspy as ise


def recompiled(program, events, log, *, explore, seed=0, **compiling):
    seeded = patch("ise_dspy.serving.async_service.draw", random.Random(seed).random)
    with seeded, ise.Service(program, log=log, explore=explore) as service:
        for event in events:
            if (verdict := service.decide(event["scenario"])).decision == "ACT":
                service.feedback(verdict.id, event["label"])
    return ise.compile(program, log, **compiling)
