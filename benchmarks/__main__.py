"""Run the benchmarks, or those that are named, and print each as a Markdown table."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import danger, embedded, labels, loop, manners, plumbing, real, screen, search, serving, soak, taste

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "names", nargs="*", metavar="NAME", help="see docs/benchmarks.md; by default, those that need no large model"
)
parser.add_argument("--gguf", type=Path, help="SmolLM2-135M-Instruct as a GGUF file, for llama-cpp-python")
parser.add_argument("--seeds", type=int, default=5, help="seeds of each search")
parser.add_argument("--data", default="contextagentbench", help="for Granite and the recorded model")
parser.add_argument("--huixiangdou", default="huixiangdou", help="huixiangdou:DIR, for a copy in a folder")
parser.add_argument("--email", default="email-intent", help="email-intent:DIR, likewise")
parser.add_argument("--rows", type=int, default=32, help="how many of its rows")
parser.add_argument("--model", help="a real model, for the benchmarks that need one")
parser.add_argument("--api-base", help="its server")
parser.add_argument("--teacher", help="a teacher on that server")
parser.add_argument("--no-hidden-states", dest="hidden", action="store_false", help="for guide, on an embedded model")
options = parser.parse_args()

BENCHMARKS = {
    "plumbing": plumbing.table,
    "serving": serving.table,
    "soak": soak.table,
    "manners": manners.table,
    "taste": taste.table,
    "second-question": lambda: manners.second_question(options.model, options.api_base),
    "exploration": lambda: serving.exploration(options.seeds),
    "embedded": lambda: embedded.table(options.gguf),
    "granite": lambda: embedded.granite(options.data, options.rows),
    "screen": lambda: screen.recorded(options.data, options.seeds),
    "screen-embedded": lambda: screen.embedded(options.data),
    "screen-alone": lambda: screen.without_a_model(options.huixiangdou, options.email),
    "screen-speed": screen.speed,
    "screen-fitting": screen.fitting,
    "danger": lambda: danger.tables(danger.held_out()),
    "danger-development": lambda: danger.tables(danger.development()),
    "labels": lambda: labels.table(options.data, options.seeds),
    "loop": lambda: loop.table(options.seeds),
    "choosing": labels.scaling,
    "splitting": labels.splitting,
    "search": lambda: search.against_raw_dspy(options.seeds),
    "habits": lambda: search.habits(options.seeds),
    "guide": lambda: real.guide(options.data, options.model, options.api_base, options.teacher, options.hidden),
    "plain-gepa": lambda: real.plain_gepa(options.data, options.model, options.api_base, options.teacher),
    "inner-speech": lambda: real.inner_speech(options.data, options.model, options.api_base),
    "optimisers": lambda: search.among_ours(options.seeds),
}
NEED_A_MODEL = ("granite", "second-question", "guide", "plain-gepa", "inner-speech")
if unknown := set(options.names) - BENCHMARKS.keys():
    parser.error(f"unknown benchmark {min(unknown)!r}; choose from {', '.join(BENCHMARKS)}")

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or a bare dspy.LM downloads a price list.
facts = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
cpu = next((line.partition(":")[2].strip() for line in facts.splitlines() if "model name" in line), platform.machine())
print(f"{cpu}, {os.cpu_count()} cores, {'with' if '_bf16' in facts else 'no'} bf16 instructions")

for name in options.names or [name for name in BENCHMARKS if name not in NEED_A_MODEL]:
    print(f"\n## {name}\n")
    with tempfile.TemporaryDirectory() as os.environ["ISE_HOME"]:
        for line in BENCHMARKS[name]():
            print(line, flush=True)
