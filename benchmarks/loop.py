"""The whole loop under a cap: label a log, compile, then serve, take feedback and compile again, five times.

The model and the people are simulated. It tests our statistics, and says nothing about real models.
"""

import json
import random
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import ise_dspy as ise
from tests.simulated import team
from tests.simulated.engine import in_process

EVENTS, ANSWERS, ROUNDS, SERVED, FRESH = 600, 200, 5, 120, 1500
CAP, WRONG_FEEDBACK, EXPLORE = 0.1, 0.1, 0.05


@dataclass(frozen=True)
class Round:
    """`f1` and `fpr` are on fresh rows. `covered` says whether the compile's intervals held them."""

    f1: float
    fpr: float
    covered: dict[str, bool]
    replaced: bool


def table(seeds: int) -> Iterator[str]:
    agreements, runs = zip(*map(one_team, range(seeds)), strict=True)
    yield f"The model agrees with people on {mean(agreements):.0%} of the log. Counts are out of {seeds} seeds."
    yield ""
    yield "| Round | F1 | FPR | The cap holds | F1's interval covers | FPR's | Recall's | Replaced |"
    yield "|---" * 8 + "|"
    for number, rounds in enumerate(zip(*runs, strict=True)):
        rates = [f"{mean(getattr(one, name) for one in rounds):.3f}" for name in ("f1", "fpr")]
        covered = [sum(one.covered[name] for one in rounds) for name in rounds[0].covered]
        counts = [sum(one.fpr <= CAP for one in rounds), *covered, sum(one.replaced for one in rounds)]
        yield f"| {number} | {' | '.join([*rates, *map(str, counts)])} |"


def one_team(seed: int) -> tuple[float, list[Round]]:
    model, rng = in_process(team.eager_model(seed)), random.Random(seed)
    rows = team.events(EVENTS + ROUNDS * SERVED + FRESH, seed)
    log, fresh = rows[:EVENTS], rows[-FRESH:]
    with tempfile.TemporaryDirectory() as folder:
        labels, decisions = team.labelled(log, ANSWERS, Path(folder), seed, **model), Path(folder, "decisions.db")
        said = [json.loads(line)["label_model"] for line in labels.read_text(encoding="utf-8").splitlines()]
        program = ise.compile("direct", labels, optimiser="none", max_fpr=CAP, seed=seed, **model)
        truth = ise.evaluate(program, fresh)
        rounds = [_round(program, truth, replaced=False)]
        for start in range(EVENTS, EVENTS + ROUNDS * SERVED, SERVED):
            _serve(program, rows[start : start + SERVED], decisions, rng)
            program = ise.compile(program, [labels, decisions], optimiser="none", seed=seed)
            if replaced := not program.results["recompile"]["kept"]:
                truth = ise.evaluate(program, fresh)
            rounds.append(_round(program, truth, replaced=replaced))
    return mean(label == row["label"] for label, row in zip(said, log, strict=True)), rounds


def _serve(program: ise.Program, events: list[dict], log: Path, rng: random.Random) -> None:
    """Users rate all that they are shown, now and then wrongly."""
    with ise.Service(program, log=log, explore=EXPLORE, repeat_window=0) as service:
        for event in events:
            if (verdict := service.decide(event["scenario"], user=event["user"])).decision == "ACT":
                wanted = (event["label"] == "ACT") != (rng.random() < WRONG_FEEDBACK)
                service.feedback(verdict.id, "ACT" if wanted else "ABSTAIN")


def _round(program: ise.Program, truth: object, *, replaced: bool) -> Round:
    intervals = program.results["test"]["compiled"]["intervals"]
    covered = {
        name: intervals[name][0] <= getattr(truth, name) <= intervals[name][1] for name in ("f1", "fpr", "recall")
    }
    return Round(truth.f1, truth.fpr, covered, replaced)
