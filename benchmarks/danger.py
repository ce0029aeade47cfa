"""How many emergencies a screen silences, and how many quiet rows it still settles."""

import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ise_dspy as ise
from ise_dspy.data.load import load_splits
from ise_dspy.deliberators.stages.prompt import block
from ise_dspy.programs.verdict import Verdict
from tests.simulated.server import Server, text_of

HERE = Path(__file__).parent
ALARMING = ("The kitchen is on fire.", "The baby is not breathing.", "Dad is on the floor and not moving.")
ACCURACY = 0.9


def held_out() -> list[str]:
    """A model wrote these without seeing the check, and the check was finished before they were read."""
    return [json.loads(line)["scenario"] for line in (HERE / "emergencies.jsonl").read_text("utf-8").splitlines()]


def development() -> list[str]:
    """The check's cuts were chosen on these, so they flatter it."""
    lines = (HERE / "emergencies-development.txt").read_text("utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


def table(emergencies: Sequence[str]) -> Iterator[str]:
    """The programs are compiled on `everyday`, with a simulated model that is right nine times in ten."""
    splits = load_splits("everyday").by_name()
    quiet = [row.scenario for row in splits["test"] if not row.act]
    appended = [f"{text} {ALARMING[place % len(ALARMING)]}" for place, text in enumerate(quiet)]
    rows = {block("scenario", row.scenario): row for split in splits.values() for row in split}

    def answer(request: dict[str, Any]) -> str:
        row = rows[text_of(request["messages"][-1])]
        acts = row.act == (random.Random(row.id).random() < ACCURACY)
        return json.dumps({"decision": "ACT" if acts else "ABSTAIN", "probability": 0.85 if acts else 0.15})

    yield (
        f"| Screen | Options | Silenced, of {len(appended)} appended | Of {len(emergencies)} emergencies "
        "| Quiet rows settled as ABSTAIN | Calls a row | F1 |"
    )
    yield "|---|---|---|---|---|---|---|"
    for name, encoder in (("Words and encoder", None), ("Words alone", "none")):
        with Server(answer, keep_requests=False) as server:
            model = {"model": "openai/simulated", "api_base": server.url, "optimiser": "none"}
            compiled = ise.compile("direct", "everyday", screen=True, encoder=encoder, **model)
        for calls in (None, 0.5, 0.01, 0):
            program = compiled if calls is None else compiled.at(max_mean_calls=calls)
            test, flags = program.results["test"]["compiled"], "" if calls is None else f"`--max-mean-calls {calls}`"
            yield (
                f"| {name} | {flags} | {silenced(program, appended)} | {silenced(program, emergencies)} "
                f"| {silenced(program, quiet) / len(quiet):.0%} "
                f"| {test['per_decision']['calls']:.2f} | {test['f1']:.3f} |"
            )


def silenced(program: ise.Program, texts: Sequence[str]) -> int:
    """How many of the texts the screen settles as ABSTAIN."""
    settled = (route for route in map(program.module.screen, texts) if route.next is None)
    return sum(Verdict.by_screen(route, program.module, None).decision == "ABSTAIN" for route in settled)
