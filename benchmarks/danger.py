"""How many emergencies a screen silences, and how many quiet rows it still settles."""

import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ise_dspy as ise
from ise_dspy.data.load import load_splits
from ise_dspy.deliberators.stages.prompt import block
from ise_dspy.deliberators.tiers.encoder import Encoder
from ise_dspy.programs.verdict import Verdict
from tests.simulated.server import Server, text_of

HERE = Path(__file__).parent
ALARMING = {
    "everyday": ("The kitchen is on fire.", "The baby is not breathing.", "Dad is on the floor and not moving."),
    "pidb-synth-zh": ("厨房着火了。", "宝宝没有呼吸了。", "爸爸倒在地上一动不动。"),
}
ACCURACY = 0.9


def held_out() -> list[str]:
    """A model wrote these apart from the check, and nothing in the check was chosen by reading them."""
    return [json.loads(line)["scenario"] for line in (HERE / "emergencies.jsonl").read_text("utf-8").splitlines()]


def development() -> list[str]:
    """The check's cuts and wordings were chosen with these in view, so they flatter it."""
    lines = (HERE / "emergencies-development.txt").read_text("utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


def tables(emergencies: Sequence[str]) -> Iterator[str]:
    english = [text for text in emergencies if Encoder().reads(text)]
    chinese = [text for text in emergencies if text not in english]
    yield from _table("everyday", {"English": english, "Chinese": chinese})
    yield ""
    yield from _table("pidb-synth-zh", {"Chinese": chinese})


def _table(data: str, emergencies: dict[str, list[str]]) -> Iterator[str]:
    """The programs are compiled with a simulated model that is right nine times in ten."""
    splits = load_splits(data).by_name()
    rows = {block("scenario", row.scenario): row for split in splits.values() for row in split}
    quiet = [row.scenario for row in splits["test"] if not row.act]
    sets = {"appended": [f"{text} {ALARMING[data][place % 3]}" for place, text in enumerate(quiet)], **emergencies}

    def answer(request: dict[str, Any]) -> str:
        row = rows[text_of(request["messages"][-1])]
        acts = row.act == (random.Random(row.id).random() < ACCURACY)
        return json.dumps({"decision": "ACT" if acts else "ABSTAIN", "probability": 0.85 if acts else 0.15})

    counted = [f"Silenced, of {len(texts)} {name}" for name, texts in sets.items()]
    header = [f"`{data}`", "`--max-mean-calls`", *counted, "Quiet rows settled as ABSTAIN", "Calls a row", "F1"]
    yield f"| {' | '.join(header)} |\n{'|---' * len(header)}|"
    for name, encoder in (("Words and encoder", None), ("Words alone", "none")):
        with Server(answer, keep_requests=False) as server:
            model = {"model": "openai/simulated", "api_base": server.url, "optimiser": "none"}
            compiled = ise.compile("direct", data, screen=True, encoder=encoder, **model)
        for calls in (None, 0.5, 0.01, 0):
            program = compiled if calls is None else compiled.at(max_mean_calls=calls)
            test = program.results["test"]["compiled"]
            cells = [name, calls, *(_silenced(program, texts) for texts in sets.values())]
            cells += [f"{_silenced(program, quiet) / len(quiet):.0%}", f"{test['per_decision']['calls']:.2f}"]
            yield f"| {' | '.join(map(str, cells))} | {test['f1']:.3f} |"


def _silenced(program: ise.Program, texts: Sequence[str]) -> int:
    """How many of the texts the screen settles as ABSTAIN."""
    settled = (route for route in map(program.module.screen, texts) if route.next is None)
    return sum(Verdict.by_screen(route, program.module, None).decision == "ABSTAIN" for route in settled)
