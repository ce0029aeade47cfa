"""Ask your LM as the program's own model was asked when it was compiled. Neither your LM nor DSPy is changed."""

import re
import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import dspy
from dspy.lm15 import Config, DataPart, Message, Request, Response
from dspy.utils.exceptions import LMInvalidRequestError, LMUnsupportedFeatureError

from .signature import Frozen, SignatureSpec
from .stage import Stage

# What a server may refuse, in the order to give it up, and the words by which a refusal names it.
OPTIONAL = {
    "seed": r"\bseed\b",
    "schema": r"schema|response.?format|grammar|structured.output|guided",
    "json": r"json.object|response.?format|json mode",
    "logprobs": r"log.?prob",
}


class Serving(Frozen):
    """The model that a stage was compiled for, and how it was asked."""

    name: str | None
    sampling: dict[str, int | float]
    logprobs: bool
    rejected_keywords: frozenset[str]


class ServedStage(Stage):
    def __init__(self, stage: Stage, spec: SignatureSpec, serving: Serving) -> None:
        super().__init__(stage.name, spec, stage.policy, stage.language)
        self.demos, self.logprobs = stage.demos, stage.logprobs and serving.logprobs
        self.serving = serving
        self.refused: dict[tuple[str, str | None], set[str]] = {}

    def _forward_preprocess(self, inputs: dict[str, Any]) -> tuple[Any, ...]:
        """DSPy picks the LM here, whether it was configured or bound with `set_lm`."""
        if inputs.get("scenario") == "":
            raise ValueError("The scenario is empty. Describe it in a few sentences, or give the program's fields.")
        adapter, lm, *rest = super()._forward_preprocess(inputs)
        if (name := self.serving.name) and not lm.model.endswith(name):
            warnings.warn(f"This deliberator's threshold was fitted to {name}, not {lm.model}.", stacklevel=1)
        refused = self.refused.setdefault((lm.model, lm.kwargs.get("api_base")), set())
        return adapter, _Served(lm, self.serving, refused), *rest


class _Served:
    """Stands in front of the user's LM for one call."""

    def __init__(self, lm: dspy.BaseLM, serving: Serving, refused: set[str]) -> None:
        self.lm, self.serving, self.refused = lm, serving, refused

    def __getattr__(self, name: str) -> Any:
        return getattr(self.lm, name)

    def __call__(self, request: Request) -> Response:
        """Ask for everything, then for less each time that the server refuses."""
        unset = {name: value for name, value in self.serving.sampling.items() if getattr(request.config, name) is None}
        whole = replace(request.config, **unset)
        guesses: list[str] = []
        while True:
            config, features = self._without(whole, {*self.refused, *guesses})
            try:
                response = self.lm(replace(request, config=config))
            except (LMInvalidRequestError, LMUnsupportedFeatureError) as refusal:
                if "/responses" in str(refusal):
                    refusal.add_note('For a chat-completions server, give dspy.LM model_type="chat".')
                if not features:
                    raise
                named = [name for name in features if re.search(OPTIONAL[name], str(refusal), re.IGNORECASE)]
                guesses.append((named or features)[0])
            else:
                self.refused.update(guesses[-1:])  # Only the last is known to have mattered.
                return _as_written(response)

    def _without(self, config: Config, refused: Collection[str]) -> tuple[Config, list[str]]:
        form = config.response_format
        if "schema" in refused:
            form = None if "json" in refused else {"type": "json_object"}
        else:
            form = {**form, "schema": _without_keywords(form["schema"], self.serving.rejected_keywords)}
        config = replace(config, response_format=form, **{key: None for key in ("seed", "logprobs") if key in refused})
        sent = {
            "seed": config.seed is not None,
            "schema": form and "schema" in form,
            "json": form and "schema" not in form,
            "logprobs": config.logprobs is not None,
        }
        return config, [name for name in OPTIONAL if sent[name]]


def _without_keywords(schema: dict[str, Any], keywords: Collection[str]) -> dict[str, Any]:
    kept = {key: value for key, value in schema.items() if key not in keywords}
    if "items" in kept:
        kept["items"] = _without_keywords(kept["items"], keywords)
    if "properties" in kept:
        kept["properties"] = {name: _without_keywords(part, keywords) for name, part in kept["properties"].items()}
    return kept


def _as_written(response: Response) -> Response:
    """DSPy parses a JSON reply and writes it anew, so a repeated `decision` would win by coming last."""
    choices = (response.provider_data or {}).get("choices")
    if choices and any(isinstance(part, DataPart) for part in response.message.parts):
        text = choices[0]["message"]["content"]
        return replace(response, message=Message.assistant(text)) if isinstance(text, str) else response
    return response
