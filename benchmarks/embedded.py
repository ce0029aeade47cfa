"""The embedded engine against llama-cpp-python, on the same prompts and schema, with the prefix kept by both."""

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

from dspy.adapters.base import Prompt, prompt_to_openai_messages
from dspy.lm15 import Config, Request

import ise_dspy as ise
from ise_dspy.data.rows import Row, rows_of
from ise_dspy.deliberators.adapter import ReplyAdapter
from ise_dspy.deliberators.schema import reply_schema
from ise_dspy.models.connect import DEFAULT_MODEL
from ise_dspy.models.embedded.engine import EmbeddedEngine
from ise_dspy.models.embedded.runtime import SMALL_STRING_SHARE
from ise_dspy.models.embedded.schemas import tighten
from ise_dspy.optimise.demos import with_demos, worked_pool
from ise_dspy.programs.variants import WordingOptions, untuned

ROWS = 32
TURNS = 3
TARGETS = {"direct": 3, "ise-minimal": 2}


def table(gguf: Path | None) -> Iterator[str]:
    if gguf is None or not find_spec("llama_cpp"):
        yield "Skipped: it needs `pip install llama-cpp-python`, and --gguf FILE with SmolLM2-135M-Instruct in Q8_0."
        return
    from llama_cpp import Llama

    engine, cores = EmbeddedEngine(DEFAULT_MODEL), os.cpu_count()
    peer = Llama(str(gguf), n_ctx=4096, n_threads=cores, n_threads_batch=cores, verbose=False)
    yield "| Variant | Ours, rows/s | Peer, rows/s | Ratio | Target | Tokens in | Tokens out, ours and the peer's |"
    yield "|---|---|---|---|---|---|---|"
    for variant, target in TARGETS.items():
        first, *requests = _requests(variant)
        engine.complete(first)
        _ask(peer, first)
        usages, written, our_time, their_time = [], 0, 0.0, 0.0
        # The two take turns, so that a drift in the machine's speed falls on both. The slower peer sees each row once.
        for turn in range(TURNS):
            began = time.perf_counter()
            with ThreadPoolExecutor(ROWS) as pool:
                usages += [response.usage for response in pool.map(engine.complete, requests)]
            between = time.perf_counter()
            written += sum(_ask(peer, request) for request in requests[turn::TURNS])
            our_time += between - began
            their_time += time.perf_counter() - between
        ours, theirs = len(usages) / our_time, ROWS / their_time
        read, own = (fmean(getattr(usage, name) for usage in usages) for name in ("input_tokens", "output_tokens"))
        yield (
            f"| `{variant}` | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f}× | {target}× or more "
            f"| {read:.0f} | {own:.0f}, {written / ROWS:.0f} |"
        )


def _requests(variant: str) -> list[Request]:
    """What a program with two demos sends for the first validation rows of pidb-synth."""
    data = ise.load_dataset("pidb-synth")
    state = untuned(variant, WordingOptions())
    stage = with_demos(state, worked_pool(state, rows_of(data["train"]), 1).balanced(0, 1)).build().decide
    config = Config(temperature=0, response_format={"type": "json_schema", "schema": reply_schema(stage.signature)})
    rows: Sequence[Row] = rows_of(data["validation"])[: ROWS + 1]
    prompts = [ReplyAdapter().format(stage.signature, stage.demos, {"scenario": row.scenario}) for row in rows]
    return [Request(model=DEFAULT_MODEL, system=one.system, messages=one.messages, config=config) for one in prompts]


def _ask(peer: Any, request: Request) -> int:
    schema = tighten(request.config.response_format["schema"], string_share=SMALL_STRING_SHARE)
    reply = peer.create_chat_completion(
        prompt_to_openai_messages(Prompt(request.messages, request.system)),
        response_format={"type": "json_object", "schema": _without_patterns(schema)},
        temperature=0,
        max_tokens=1000,
    )
    return reply["usage"]["completion_tokens"]


def _without_patterns(schema: Any) -> Any:
    """The peer's grammar follows a string's pattern or its length, never both."""
    if not isinstance(schema, dict):
        return schema
    return {key: _without_patterns(value) for key, value in schema.items() if key != "pattern"}
