"""Turn a request into tokens by the model's chat template. Control tokens come from the template alone."""

import re
import uuid
from bisect import bisect_right
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dspy.lm15 import Message, Request
from jinja2 import TemplateError

from ise_dspy.errors import InputError, TooLongError

SHORTEN = "Shorten the scenario or the policy, use fewer demos, or choose a model with a longer context."
MAX_CHARACTERS_PER_TOKEN = 32
# Some templates state today's date. A cached reply and a fitted readout need the same prompt every day.
TEMPLATE_DATE = datetime(2025, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(("|').*?\2)\s*\)""")


@dataclass(frozen=True)
class Prompt:
    """`prefix` precedes the last message, so calls share it. `rest` begins with that message's `message_length`."""

    prefix: tuple[int, ...]
    rest: tuple[int, ...]
    message_length: int

    def __len__(self) -> int:
        return len(self.prefix) + len(self.rest)


class PromptEncoder:
    def __init__(self, tokenizer: Any, context: int) -> None:
        self._tokenizer = tokenizer
        self._context = context
        self._template = _TODAY.sub(lambda call: TEMPLATE_DATE.strftime(call[1]), tokenizer.get_chat_template())
        tokenizer.backend_tokenizer.no_truncation()
        tokenizer.backend_tokenizer.no_padding()
        self._split_marker, self._placeholder = uuid.uuid4().hex, uuid.uuid4().hex
        # Some models add whole words or runs of spaces to their vocabulary, and those are no control tokens.
        added = tokenizer.added_tokens_decoder.values()
        controls = [token.content for token in added if token.special or token.content.startswith("<")]
        starts = "|".join(f"{re.escape(text[0])}(?={re.escape(text[1:])})" for text in controls)
        self._control_start = re.compile(starts or "(?!)")

    def encode(self, request: Request) -> Prompt:
        messages = [_turn(message.role, message) for message in request.messages]
        if request.system:
            messages.insert(0, _turn("system", Message.user(request.system)))
        characters = sum(len(message["content"]) for message in messages)
        if characters > self._context * MAX_CHARACTERS_PER_TOKEN:
            limit = f"the model's context of {self._context:,} tokens"
            raise TooLongError(f"The prompt has {characters:,} characters, too long for {limit}. {SHORTEN}")

        # A marker splits each control token that a message spells out, and the two sides are tokenised separately.
        for message in messages:
            message["content"] = self._control_start.sub(rf"\g<0>{self._split_marker}", message["content"])
        tokens: list[int] = []
        ends: list[int] = []
        length = 0
        for piece in self._render(messages).split(self._split_marker):
            encoding = self._tokenizer.backend_tokenizer.encode(piece, add_special_tokens=False)
            tokens += encoding.ids
            ends += [length + end for _, end in encoding.offsets]
            length += len(piece)

        frame = self._render([*messages[:-1], {**messages[-1], "content": self._placeholder}])
        before, _, after = frame.replace(self._split_marker, "").partition(self._placeholder)
        start = min(bisect_right(ends, len(before)), len(tokens) - 1)
        stop = bisect_right(ends, length - len(after))
        return Prompt(tuple(tokens[:start]), tuple(tokens[start:]), max(stop - start, 1))

    def _render(self, messages: list[dict[str, str]]) -> str:
        try:
            return self._tokenizer.apply_chat_template(
                messages,
                chat_template=self._template,
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
            )
        except TemplateError as error:
            if len(messages) < 2 or messages[0]["role"] != "system":
                raise InputError(f"The model's chat template refuses the prompt: {error}. Use another model.") from None
        # Some templates have no system role.
        system, first, *others = messages
        return self._render([{**first, "content": f"{system['content']}\n\n{first['content']}"}, *others])


def _turn(role: str, message: Message) -> dict[str, str]:
    if message.text is None:
        raise InputError("The embedded model reads text only. Use a hosted model for images, audio or tools.")
    try:
        message.text.encode()
    except UnicodeEncodeError:
        raise InputError("The prompt holds half of a surrogate pair, which is not text. Remove it.") from None
    return {"role": "system" if role == "developer" else role, "content": message.text}
