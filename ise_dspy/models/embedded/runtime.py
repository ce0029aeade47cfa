"""A loaded model: it turns a request into a call for the scheduler, and the finished call into a response."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import llguidance.hf
import torch
from dspy.lm15 import Config, Message, Request, Response, Usage
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from ise_dspy.errors import InputError, TooLongError
from ise_dspy.models.embedded.checkpoint import Checkpoint
from ise_dspy.models.embedded.grammar import Grammar, compile_grammar
from ise_dspy.models.embedded.llama import LlamaNetwork, is_llama_shaped
from ise_dspy.models.embedded.prompts import SHORTEN, Prompt, PromptEncoder
from ise_dspy.models.embedded.replies import FreeReply, SchemaReply, UnrepeatingReply
from ise_dspy.models.embedded.scheduler import Call, Scheduler
from ise_dspy.models.embedded.stock import StockNetwork

DEFAULT_CONTEXT = 8192  # For an architecture that has no limit of its own.
DEFAULT_MAX_TOKENS = 4096
MIN_FREE_TOKENS = 16
# Small models ramble until something stops them.
SMALL_PARAMETERS = 1_000_000_000
SMALL_STRING_SHARE = 0.4
SMALL_FREE_TOKENS = 384


class Runtime:
    def __init__(self, checkpoint: Checkpoint, device: str, dtype: str) -> None:
        folder = checkpoint.fetch()
        try:
            with _quiet(), torch.inference_mode():
                self._load(folder, torch.device(device), getattr(torch, dtype))
        except Exception as error:  # Each library has its own errors for a file that it cannot use.
            cause = str(error).strip().partition("\n")[0][:200].rstrip(". ") or type(error).__name__
            need = "Choose a chat model with safetensors weights and no code of its own."
            raise InputError(f"Cannot load {checkpoint.name}: {cause}. {need}") from None

    def _load(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        """From safetensors alone, and without running any code that the model brings."""
        if not any(folder.glob("*.safetensors")):
            raise ValueError("it has no safetensors weights")
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        if not tokenizer.chat_template:
            raise ValueError("it has no chat template")
        fast, safely = is_llama_shaped(config), {"use_safetensors": True, "trust_remote_code": False}
        model, report = AutoModelForCausalLM.from_pretrained(
            folder, dtype="auto" if fast else dtype, output_loading_info=True, **safely
        )
        if report["missing_keys"]:  # transformers would fill them with random numbers.
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")

        ends = model.generation_config.eos_token_id
        ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self._scheduler = Scheduler(LlamaNetwork(model, device, dtype) if fast else StockNetwork(model.to(device)))
        self._vocabulary = llguidance.hf.from_tokenizer(tokenizer, eos_token=sorted(ends))
        self._context = getattr(config.get_text_config(), "max_position_embeddings", None) or DEFAULT_CONTEXT
        self._encoder = PromptEncoder(tokenizer, self._context)
        self._is_small = model.num_parameters() < SMALL_PARAMETERS

    def complete(self, request: Request) -> Response:
        prompt = self._encoder.encode(request)
        grammar = self._grammar(request.config)
        reply = self._start_reply(prompt, grammar, request.config)
        call = Call(prompt, reply, wants_features=grammar is not None and grammar.decides)
        self._scheduler.run(call)
        evidence = {"hidden": call.hidden, "decision_logit": round(reply.decision_logit, 4)}
        return Response(
            id=None,
            model=request.model,
            message=Message.assistant(reply.text),
            finish_reason=reply.finish_reason,
            usage=Usage(input_tokens=len(prompt), output_tokens=len(reply.tokens)),
            provider_data=evidence if call.wants_features else None,
        )

    def _grammar(self, config: Config) -> Grammar | None:
        if not config.response_format:
            return None
        schema = config.response_format.get("schema", {"type": "object"})
        share = SMALL_STRING_SHARE if self._is_small else 1.0
        return compile_grammar(json.dumps(schema), self._vocabulary, share)

    def _start_reply(self, prompt: Prompt, grammar: Grammar | None, config: Config) -> FreeReply:
        wanted = config.max_tokens or (SMALL_FREE_TOKENS if self._is_small and not grammar else DEFAULT_MAX_TOKENS)
        needed = min(wanted, grammar.closing_tokens if grammar else MIN_FREE_TOKENS)
        room = self._context - len(prompt)
        if room < needed:
            raise TooLongError(
                f"The prompt is too long: it has {len(prompt):,} tokens and the reply needs {needed:,}, "
                f"but the model's context holds {self._context:,}. {SHORTEN}"
            )
        vocabulary, max_tokens, temperature = self._vocabulary, min(wanted, room), config.temperature or 0.0
        if grammar:
            kind = UnrepeatingReply if self._is_small else SchemaReply
            return kind(vocabulary, grammar, max_tokens=max_tokens, temperature=temperature, seed=config.seed)
        return FreeReply(vocabulary, max_tokens=max_tokens, temperature=temperature, seed=config.seed)


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
