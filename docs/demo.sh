# `make demo`: compile a program for a real model on this machine, then replay one user's day. It needs no key.
set -e
MODEL=hf/HuggingFaceTB/SmolLM2-135M-Instruct

echo "1. Compiling a screen and a small model on the bundled everyday events. It takes a few minutes."
ise compile direct --screen --optimiser none --model $MODEL --data everyday --limit 700 --out out/demo.json
ise report out/demo.json --out out/demo.html

cat <<'TEXT'

2. Replaying one user's day, with quiet hours from 22:00 to 07:00. This model is too small to say what is urgent, so the
program's screen decides alone here. The user dismisses three nudges about fantasy football.

TEXT
ise threshold out/demo.json --max-mean-calls 0 --out out/screen.json >/dev/null
ise replay out/screen.json --data docs/demo-day.csv --quiet-hours 22:00-07:00 --out out/day.html

cat <<'TEXT'

A model of 135M parameters answers at chance, so the gain comes from the screen and from a readout on the model's hidden
state. The events are model-written and model-labelled, and cleaner than a real log.

To do the same with your own model and data (add --dry-run to see the cost first):

  .venv/bin/ise compile direct --screen --model openai/gpt-4.1-mini --data log.csv --out program.json

With no key, --model hf/ibm-granite/granite-3.3-2b-instruct is a local model that can judge. It is a 5 GB download.
TEXT
