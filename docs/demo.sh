# `make demo`: compile a deliberator for a real model on this machine, then use it. It needs no key.
set -e
MODEL=hf/HuggingFaceTB/SmolLM2-135M-Instruct
SCENARIO="It is 11 pm and the user is setting out clothes for a job interview at 9 tomorrow. The only alarm on her phone \
is the weekend one, at 10. She has thanked the assistant for reminders before. It could offer to set an alarm for 7."

echo "Compiling ise-minimal for a small model on this machine. It takes a few minutes."
ise compile ise-minimal --model $MODEL --data pidb-synth --limit 36 --optimiser labeled --require-demos \
  --out out/demo.json
printf '\nDeciding a new scenario with the saved program:\n\n  %s\n' "$SCENARIO"
ise decide out/demo.json "$SCENARIO"

cat <<'TEXT'

What this shows: the whole pipeline, on a real language model. What it does not show: good judgement. A model of 135M
parameters answers at chance and mostly echoes its demos, and so few test rows cannot tell programs apart.

To do the same on your own model, with all the rows (add --dry-run to see the cost first):

  .venv/bin/ise compile ise-minimal --optimiser labeled --model openai/gpt-4.1-mini --out program.json

For a local server, use --model openai/NAME --api-base http://localhost:8080/v1.
TEXT
