"""The embedded engine against llama-cpp-python, and against its own path for one call at a time.

Both sides always get the same prompts and schema, and keep the prefix.
"""

import multiprocessing
import os
import resource
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple
from unittest.mock import patch

from dspy.adapters.base import Prompt, prompt_to_openai_messages
from dspy.lm15 import Config, Request

from ise_dspy.data.load import load_splits
from ise_dspy.data.rows import Row
from ise_dspy.deliberators.stages.adapter import ReplyAdapter
from ise_dspy.deliberators.stages.schema import reply_schema
from ise_dspy.models.connect import DEFAULT_MODEL
from ise_dspy.models.embedded.engine import EmbeddedEngine
from ise_dspy.models.embedded.grammar import tighten
from ise_dspy.models.embedded.runtime import SMALL_STRING_SHARE
from ise_dspy.optimise.demos import with_demos, worked_pool
from ise_dspy.programs.variants import WordingOptions, untuned

ROWS = 32
TURNS = 3
TARGETS = {"direct": 3, "ise-minimal": 2}
GRANITE = "hf/ibm-granite/granite-3.3-2b-instruct"
GRANITE_TARGET = 2


class _Run(NamedTuple):
    start_seconds: float
    seconds: float
    core_seconds: float
    peak_bytes: int
    replies: list[str]
    odds: list[float]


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
        first, *requests = _requests(variant, "pidb-synth", ROWS, demos=True)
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


def granite(data: str, rows: int) -> Iterator[str]:
    """Untuned `direct`. Each path runs in a process of its own, so that memory never holds two copies of the model."""
    yield "| Path | Rows/s | Core seconds a row | Seconds to the first reply | Peak GB, with mapped files |"
    yield "|---|---|---|---|---|"
    runs = []
    for path, batches in (("Batched", True), ("One call at a time", False)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            runs.append(run := pool.submit(_run_granite, GRANITE, data, rows, batches).result())
        yield (
            f"| {path} | {rows / run.seconds:.3f} | {run.core_seconds / rows:.2f} "
            f"| {run.start_seconds:.0f} | {run.peak_bytes / 1e9:.1f} |"
        )
    batched, alone = runs
    same = sum(one == other for one, other in zip(batched.replies, alone.replies, strict=True))
    gap = max(abs(one - other) for one, other in zip(batched.odds, alone.odds, strict=True))
    yield (
        f"\nRatio {alone.seconds / batched.seconds:.2f}× (target {GRANITE_TARGET}× or more). "
        f"{same} of {rows} replies are the same, and the decisions' log odds differ by {gap:.4f} at most."
    )


def _run_granite(model: str, data: str, rows: int, batched: bool) -> _Run:
    from ise_dspy.models.embedded import runtime

    engine, (first, *requests) = EmbeddedEngine(model), _requests("direct", data, rows, demos=False)
    started = time.perf_counter()
    with nullcontext() if batched else patch.object(runtime, "is_llama_shaped", return_value=False):
        engine.complete(first)
    began, used = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(ROWS) as pool:
        responses = list(pool.map(engine.complete, requests))
    return _Run(
        start_seconds=began - started,
        seconds=time.perf_counter() - began,
        core_seconds=time.process_time() - used,
        peak_bytes=1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        replies=[response.text for response in responses],
        odds=[response.provider_data["decision_logit"] for response in responses],
    )


def _requests(variant: str, source: str, count: int, *, demos: bool) -> list[Request]:
    """What a program sends for the first validation rows: one to warm up, and `count` more."""
    data = load_splits(source)
    state = untuned(variant, WordingOptions())
    if demos:
        state = with_demos(state, worked_pool(state, data.train, 1).balanced(0, 1))
    stage = state.build().decide
    config = Config(temperature=0, response_format={"type": "json_schema", "schema": reply_schema(stage.signature)})
    rows: Sequence[Row] = data.validation[: count + 1]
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
