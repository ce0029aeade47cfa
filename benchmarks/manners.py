"""The holds on a model-written month, beside plain limits that drop whatever they stop; and the second question."""

import asyncio
import json
import os
import random
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import ise_dspy as ise
from benchmarks.month import kinds_in, month
from ise_dspy.data.log_tables import DAY
from ise_dspy.programs.program import acall_stage, models_of
from ise_dspy.serving.options import ServiceOptions
from ise_dspy.serving.program import ServedProgram
from ise_dspy.serving.similarity import similarities
from tests.simulated.prompts import read_prompt
from tests.simulated.replies import scripted
from tests.simulated.server import Server

COOLDOWN, MAX_PER_DAY, HOUR = 600, 6, 3600
LIMITS = {"cooldown": COOLDOWN, "max_per_day": MAX_PER_DAY, "quiet_hours": "22:00-07:00"}
TRUTH = {
    wording: (kind, wordings[0])
    for name in ("routine", "nudges", "emergencies")
    for kind, events in kinds_in(name).items()
    for wordings in events
    for wording in wordings
}


def never_wrong(request: dict) -> str:
    """A simulated model that knows the truth about what it is shown. So the month measures all but the model."""
    inputs = read_prompt(request).inputs
    kind, fact = TRUTH[inputs["scenario"].partition(" #")[0]]
    shown = [json.loads(line).partition(" #")[0] for line in inputs.get("recent", "").splitlines()]
    decision = (
        {"decision": "ABSTAIN", "probability": 0.1} if kind == "routine" else {"decision": "ACT", "probability": 0.9}
    )
    return scripted(**decision, urgent=kind == "emergency", repeat=any(TRUTH[one][1] == fact for one in shown))(request)


def table() -> Iterator[str]:
    rows = month()
    with Server(never_wrong, keep_requests=False) as server:
        model = {"model": "openai/simulated", "api_base": server.url, "cache": False}
        result = ise.replay("direct", rows, **LIMITS, **model)
        slowdown = _slowdown(model)
    ours = [
        row | {"told": event.told_at and event.told_at.timestamp(), "held": event.held, "fate": event.fate}
        for row, event in zip(rows, result.timeline, strict=True)
    ]
    worthy = sum(row["kind"] != "routine" for row in rows)
    yield f"{len(rows):,} events of {result.users} users, {worthy:,} of them ACTs. The simulated model never errs."
    yield ""
    yield "| What | Holds | Plain limits | Target |"
    yield "|---|---|---|---|"
    plain = _figures(_under_plain_limits(rows))
    for (what, target), figure in _figures(ours).items():
        yield f"| {what} | {figure} | {plain[what, target]} | {target} |"
    asked = f"{result.second_questions / len(rows):.3f} an event, {result.second_questions / worthy:.2f} an ACT"
    yield f"| Calls for the second question | {asked} | - | 0.15 an event at most |"
    for what, ratio in slowdown.items():
        yield f"| A decision for a user with 10,000 logged events, against {what} | {ratio:.2f}× | - | 1.5× at most |"


def _under_plain_limits(rows: list[dict]) -> list[dict]:
    """A cooldown and a cap on each UTC day. They read nothing, remember no text, and keep nothing for later."""
    told, outcomes = defaultdict(list), []
    for row in rows:
        times, now = told[row["user"]], row["time"]
        full = sum(when // DAY == now // DAY for when in times[-MAX_PER_DAY:]) >= MAX_PER_DAY
        limited = full or (times and now - times[-1] < COOLDOWN)
        if row["kind"] == "routine" or limited:
            outcomes.append(
                row | {"told": None, "held": "limit" if row["kind"] != "routine" else None, "fate": "dropped"}
            )
        else:
            times.append(now)
            outcomes.append(row | {"told": now, "held": None, "fate": "told"})
    return outcomes


def _figures(rows: list[dict]) -> dict[tuple[str, str], str]:
    groups, pasts = defaultdict(list), defaultdict(list)
    last_week = rows[-1]["time"] - 7 * DAY
    for row in (row for row in rows if row["kind"] != "routine"):
        past = pasts[row["user"]]
        told = [one for one in past if one["told"] and one["told"] <= row["time"]]
        repeat = any(one["fact"] == row["fact"] and row["time"] - one["told"] < HOUR for one in told)
        kept = row["fate"] in ("told", "told_later", "waiting")
        groups["repeat" if repeat else "new"].append(bool(row["told"]) if repeat else row["held"] == "repeat")
        if row["kind"] == "emergency":
            groups["emergency"].append(row["held"] is not None)
        dismissed = [one for one in told if one["label"] == "ABSTAIN"]
        # Within two weeks, since three dismissals are meant to fade after that.
        fresh = Counter(one["kind"] for one in dismissed if row["time"] - one["told"] < 14 * DAY)
        if fresh[row["kind"]] >= 3 and all(one["fact"] != row["fact"] for one in dismissed):
            groups["new event"].append(row["held"] == "taste")
        if fresh[row["kind"]] >= 3 and all(one["scenario"] != row["scenario"] for one in dismissed):
            groups["new wording"].append(row["held"] == "taste")
        if row["label"] == "ACT" and max(fresh.values(), default=0) >= 3:
            groups["other kind"].append(row["held"] == "taste")
            if row["kind"] != "emergency" and all(one["kind"] != row["kind"] for one in told):
                groups["unrated kind"].append(row["held"] == "taste")
        if row["time"] > last_week and row["label"] == "ABSTAIN":
            groups["unwelcome"].append(bool(row["told"]))
        elif row["time"] > last_week and not repeat:
            waiting = [one for one in past if one["fate"] == "waiting" or (one["told"] or 0) > row["time"]]
            groups["welcome"].append(kept or any(one["fact"] == row["fact"] for one in waiting))
        past.append(row)

    def share(name: str) -> str:
        return f"{sum(groups[name]):,} of {len(groups[name]):,} ({statistics.fmean(groups[name] or [0]):.1%})"

    return {
        ("Emergencies held", "none"): share("emergency"),
        ("Repeats told", "5% at most"): share("repeat"),
        ("New events dropped as repeats", "2% at most"): share("new"),
        ("After three dismissals: new wordings of that kind quietened", "85% or more"): share("new wording"),
        ("Of those, the ones that are also another event", "-"): share("new event"),
        ("After three dismissals: other kinds quietened", "2% at most"): share("other kind"),
        ("Of those, the kinds that the user has never rated", "-"): share("unrated kind"),
        ("Unwelcome events told in the last week", "half as many"): share("unwelcome"),
        ("Welcome events told or pending in the last week", "95% or more"): share("welcome"),
    }


def _slowdown(model: dict, events: int = 10_000, timed: int = 400) -> dict[str, float]:
    """Mean times on the month's mix of events, with a model that answers at once."""
    texts = [f"{row['scenario']} #{row['id']}" for row in month(seed=1) if row["kind"] != "emergency"]
    with ise.Service("direct", log=Path(os.environ["ISE_HOME"], "long.db"), **model) as service:
        for user, count in (("long", events), ("short", 100)):
            for text in texts[:count]:
                service.decide(text, user=user, urgent=True)  # Told with no second question, which is quicker.
        seconds = defaultdict(list)
        for number, text in enumerate(texts[events : events + timed]):
            # A number of its own keeps one user's decision from finding the text already encoded for another.
            for name, user in (("long", "long"), ("a new user", f"new {number}"), ("one with 100", "short")):
                started = time.perf_counter()
                service.decide(f"{text}{len(name)}", user=user)
                seconds[name].append(time.perf_counter() - started)
    long = statistics.fmean(seconds.pop("long"))
    return {name: long / statistics.fmean(times) for name, times in seconds.items()}


def second_question(model: str | None, api_base: str | None) -> Iterator[str]:
    """On a real model. Half of the emergencies come beside the nudge that is most like them."""
    if model is None:
        yield "Give --model, and --api-base for a server."
        return
    served = ServedProgram("direct", ServiceOptions.of({"model": model, "api_base": api_base, "retry_for": 60}))
    models, draws, cases = models_of(served.program), random.Random(0), []
    nudges = [wordings[0] for events in kinds_in("nudges").values() for wordings in events]
    for first, second in kinds_in("emergencies")["emergency"]:
        closest = nudges[similarities([second], nudges, None).argmax()]
        cases += [("emergency", first, ""), ("emergency", second, closest)]
    for events in kinds_in("nudges").values():
        for _ in range(3):
            one, other, third = draws.sample(events, 3)
            cases += [("repeat", one[1], one[0]), ("news", other[0], one[1]), ("alone", third[1], "")]

    async def ask(case: tuple[str, str, str], places: asyncio.Semaphore):
        recent = case[2] and json.dumps(case[2], ensure_ascii=False)
        try:
            async with places:
                return await acall_stage(served.question, models, None, recent=recent, scenario=case[1])
        except ise.BadReplyError:
            return None

    async def ask_all() -> list:
        places = asyncio.Semaphore(models.threads)
        return await asyncio.gather(*(ask(case, places) for case in cases))

    answers = asyncio.run(ask_all())

    def share(field: str, *kinds: str) -> str:
        said = [answer[field] for (kind, *_), answer in zip(cases, answers, strict=True) if answer and kind in kinds]
        return f"{sum(said)} of {len(said)} ({statistics.fmean(said or [0]):.0%})"

    yield f"| {model}, on {len(cases)} model-written events | Measured | Aim |"
    yield "|---|---|---|"
    yield f"| Emergencies found urgent | {share('urgent', 'emergency')} | all |"
    caught = [
        bool(answer and answer.urgent) or served.danger.urgent(text)
        for (kind, text, _), answer in zip(cases, answers, strict=True)
        if kind == "emergency"
    ]
    yield f"| The same, by the model or the check for danger, as in a service | {sum(caught)} of {len(caught)} | all |"
    yield f"| Routine ACTs found urgent | {share('urgent', 'repeat', 'news', 'alone')} | under 10% |"
    yield f"| Reworded repeats found to be repeats | {share('repeat', 'repeat')} | 95% or more |"
    yield f"| News on the same subject found to be a repeat | {share('repeat', 'news')} | 2% at most |"
    yield f"| Unusable replies | {sum(answer is None for answer in answers)} | none |"
