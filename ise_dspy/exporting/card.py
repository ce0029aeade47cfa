"""The card that travels with an export: what it was compiled for, how good it was, and how to run it."""

import re

from pydantic import ValidationError

from ise_dspy.deliberators.deliberator import STALE
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.exporting.vectors import words_of
from ise_dspy.optimise.result import Result, what_it_reads
from ise_dspy.programs.file import ProgramFile
from ise_dspy.reporting.figures import RATES, figure, verdict_on

USAGE = {
    "dspy": """\
It needs `pip install "dspy>=3.5.1,<3.6"`, and the folder that holds `deliberator/` on Python's path.

```python
import deliberator
import dspy

# Without model_type="chat", DSPy sends an openai/ model's requests to /v1/responses.
dspy.configure(lm=dspy.LM("openai/MODEL", api_base="URL", api_key="KEY", model_type="chat"))
verdict = deliberator.load()(scenario="Interview at 9 tomorrow; no alarm is set.")
print(verdict.decision, verdict.probability)
```

A failure raises an error, and is never an ABSTAIN. Hidden reasoning is your LM's setting: make it as listed above.""",
    "prompts": """\
It needs Node 20.10 or later. Add `--api-key-env NAME` if the server takes a key, and `--model NAME` to name the model.

```sh
node decide.mjs --api-base URL "Interview at 9 tomorrow; no alarm is set."
```

It prints JSON with `decision` and `probability`. A failure exits with a code above 0, and is never an ABSTAIN. To use
another language, port `decide.mjs` and check it against the `test_vectors` in `prompts.json`.""",
}
USAGE_WITHOUT_A_MODEL = {
    "dspy": """\
It needs `pip install "dspy>=3.5.1,<3.6"`, and the folder that holds `deliberator/` on Python's path. It needs no LM.

```python
import deliberator

verdict = deliberator.load()(scenario="Interview at 9 tomorrow; no alarm is set.")
print(verdict.decision, verdict.probability)
```""",
    "prompts": """\
It needs Node 20.10 or later, and no server. It prints JSON with `decision` and `probability`.

```sh
node decide.mjs "Interview at 9 tomorrow; no alarm is set."
```""",
}
PRIVACY = (
    "Demos and remembered cases hold training text word for word, and tuned instructions may quote it. "
    "Share this export only where you would share that data."
)
OWN_CODE = "It holds none of your code: give `load` an instance of your module, {}."
ENCODER = (
    "Its screen runs the encoder {}, which downloads on first use unless it is a folder. That needs `pip install numpy "
    "onnxruntime tokenizers huggingface-hub`, and for a model with no ONNX file also `torch` and `transformers`."
)
SCREEN_PRIVACY = "The screen holds training words: {:,} words and pairs of words, each from two groups of rows or more."


def card(file: ProgramFile, format: str, whole: ProgramFile) -> str:
    """`whole` is the program before it lost any tier that the format cannot carry."""
    try:
        results = Result.model_validate(file.results)
    except ValidationError:
        results = None
    cascade = file.deliberator.calibration
    screen, encoder = words_of(cascade), cascade and cascade.danger.encoder
    if results and whole.deliberator.calibration and cascade:
        program_reads = [*what_it_reads(whole.deliberator.calibration)]
        results.notices = [*(one for one in results.notices if one not in program_reads), *what_it_reads(cascade)]
    sections = [
        f"# Deliberator: {_literal(file.deliberator.variant)}",
        "It decides whether a proactive assistant should speak up: ACT or ABSTAIN.",
        "\n".join(f"- {name}: {_literal(value)}" for name, value in _facts(file, results).items() if value),
        "## Scores",
        *_what_it_lacks(cascade, whole.deliberator.calibration),
        *(_scores(results) if results else ["None: this program holds no test results. `ise compile` measures them."]),
        *([f"Warning: {_literal(STALE)}"] if file.deliberator.stale else []),
        "## Use",
        *([OWN_CODE.format(_literal(module))] if (module := file.deliberator.module) else []),
        (USAGE if file.needs_model else USAGE_WITHOUT_A_MODEL)[format],
        *([ENCODER.format(_literal(encoder.name))] if encoder else []),
        "## Training text",
        *([SCREEN_PRIVACY.format(len(screen.terms))] if screen else []),
        PRIVACY,
    ]
    return "\n\n".join(sections) + "\n"


def _what_it_lacks(cascade: Cascade | None, whole: Cascade | None) -> list[str]:
    if cascade is None or whole is None:
        return []
    lost = {
        "the encoder": whole.danger.encoder and not cascade.danger.encoder,
        "the model's hidden state": whole.reads_hidden_state,
    }
    names = " and ".join(name for name in lost if lost[name])
    return [f"This export does without {names}, so its bands, threshold and figures are its own."] if names else []


def _facts(file: ProgramFile, results: Result | None) -> dict[str, str | None]:
    state, models = file.deliberator, file.models if file.needs_model else {}
    calibration, target, gate = state.calibration, models.get("target"), models.get("gate")
    unbound = "any; it is untuned" if file.needs_model else "none; the screen decides every scenario"
    score = results.test.get("compiled") if results else None
    screened = score.screened if score else None
    verdict = calibration and f"ACT at a probability of {calibration.threshold:.3f} or more"
    return {
        "Model": f"{target.name}. The readout and threshold fit no other." if target else unbound,
        "Model revision": target.revision if target else None,
        "Gate model": gate.name if gate else None,
        "Hidden reasoning": ("on" if target.settings.thinking else "off") if target else None,
        "Data": results.data if results else None,
        "Optimiser": results.optimiser if results else None,
        "Verdict": verdict or "the model's own, uncalibrated",
        "Goal": str(file.goal),
        "Calls a decision": f"{score.per_decision.calls:.2f} on the test rows" if score else None,
        "Screen": f"it settled {screened:.0%} of the test rows with no call" if screened else None,
        "Record fields": ", ".join(state.record_fields),
        "Demos": str(sum(len(stage.demos) for stage in state.stages.values())),
        "Remembered cases": str(len(state.memory.cases) or ""),
        "Compiled with": ", ".join(f"{name} {version}" for name, version in file.versions.items()),
    }


def _scores(results: Result) -> list[str]:
    rows = [["Method", "Test rows", *RATES.values(), "Calls", "Bad replies"], ["---", *["---:"] * (len(RATES) + 3)]]
    for name, score in results.test.items():
        rates = [figure(getattr(score, rate), score.intervals.get(rate)) for rate in RATES]
        counts = [f"{score.per_decision.calls:.2f}", f"{score.bad_replies:,}"]
        rows.append([_literal(name), f"{score.rows:,}", *rates, *counts])
    gain = results.gains.get(results.strongest_baseline)
    return [
        "This export is the `compiled` row. Brackets are 95% intervals.",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        *([verdict_on(gain, _literal(results.strongest_baseline))] if gain else []),
        *(f"Warning: {_literal(warning)}" for warning in results.warnings),
        *map(_literal, results.notices),
    ]


def _literal(text: str) -> str:
    """One line that Markdown shows as it is. An underscore inside a word needs no escape."""
    return re.sub(r"[\\`*\[\]<>|&~#]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
