# `make demo`: compile a program for a real model on this machine, then use it. It needs no key.
set -e
MODEL=hf/HuggingFaceTB/SmolLM2-135M-Instruct

echo "Compiling a screen and a small model on the bundled everyday events. It takes a few minutes."
ise compile direct --screen --optimiser none --model $MODEL --data everyday --limit 800 --out out/demo.json

for event in \
  "Tomorrow's 07:10 flight has been cancelled, and the email is unread. The last seats on the next one are going." \
  "Photo backup finished overnight as usual. 42 items were copied and there were no errors."; do
  printf '\nDeciding a new event:\n\n  %s\n' "$event"
  ise decide out/demo.json "$event"
done

echo
ise report out/demo.json --data everyday --out out/demo.html

cat <<'TEXT'

What this shows: the whole job, on a real language model. What it does not show: good judgement. A model of 135M
parameters answers at chance, so the gain comes from the screen and from a readout fitted to the model's hidden state.
The events are model-written and model-labelled, and cleaner than a real log.

To do the same with your own model and data (add --dry-run to see the cost first):

  .venv/bin/ise compile direct --screen --model openai/gpt-4.1-mini --data log.csv --out program.json

With no key, --model hf/ibm-granite/granite-3.3-2b-instruct is a local model that can judge. It is a 5 GB download.
TEXT
