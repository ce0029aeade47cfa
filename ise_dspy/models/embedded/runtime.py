"""A loaded model: it turns a request into a call for the scheduler, and the finished call into a response."""

import json

from dspy.lm15 import Config, Message, Request, Response, Usage

from ise_dspy.errors import TooLongError
from ise_dspy.models.embedded.calls import Call
from ise_dspy.models.embedded.checkpoint import Checkpoint
from ise_dspy.models.embedded.grammar import Grammar, compile_grammar
from ise_dspy.models.embedded.hardware import Hardware
from ise_dspy.models.embedded.loading import load_model
from ise_dspy.models.embedded.prompts import SHORTEN, Prompt, PromptEncoder
from ise_dspy.models.embedded.replies import FreeReply, SchemaReply, UnrepeatingReply
from ise_dspy.models.embedded.scheduler import Scheduler

DEFAULT_MAX_TOKENS = 4096
MIN_FREE_TOKENS = 16
# Small models ramble until something stops them.
SMALL_PARAMETERS = 1_000_000_000
SMALL_STRING_SHARE = 0.4
SMALL_FREE_TOKENS = 384


class Runtime:
    def __init__(self, checkpoint: Checkpoint, hardware: Hardware) -> None:
        self._model = load_model(checkpoint, hardware)
        self._is_small = self._model.parameters < SMALL_PARAMETERS
        self._encoder = PromptEncoder(self._model.tokenizer, self._model.context)
        self._scheduler = Scheduler(self._model.network)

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
        return compile_grammar(json.dumps(schema), self._model.vocabulary, share)

    def _start_reply(self, prompt: Prompt, grammar: Grammar | None, config: Config) -> FreeReply:
        wanted = config.max_tokens or (SMALL_FREE_TOKENS if self._is_small and not grammar else DEFAULT_MAX_TOKENS)
        needed = min(wanted, grammar.closing_tokens if grammar else MIN_FREE_TOKENS)
        room = self._model.context - len(prompt)
        if room < needed:
            raise TooLongError(
                f"The prompt is too long: it has {len(prompt):,} tokens and the reply needs {needed:,}, "
                f"but the model's context holds {self._model.context:,}. {SHORTEN}"
            )
        vocabulary, max_tokens, temperature = self._model.vocabulary, min(wanted, room), config.temperature or 0.0
        if grammar:
            kind = UnrepeatingReply if self._is_small else SchemaReply
            return kind(vocabulary, grammar, max_tokens=max_tokens, temperature=temperature, seed=config.seed)
        return FreeReply(vocabulary, max_tokens=max_tokens, temperature=temperature, seed=config.seed)
