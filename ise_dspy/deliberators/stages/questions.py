"""A stage on a decision model, which writes no text. Each output becomes a yes/no question about the inputs."""

from typing import Any

from dspy.lm15 import Config, DataPart, Message, Request
from dspy.signatures import SignatureMeta

from .adapter import BadReply, Demos, ReplyAdapter, Values
from .phrases import PHRASES
from .prompt import as_json, blocks, description_of, is_shown, one_line
from .schema import reply_schema


class NeedsTextError(ValueError):
    """A decision model was asked for an output that is not a yes/no answer."""


def adapter_for(lm: Any) -> type[ReplyAdapter]:
    """The second attribute is DSPy's name, for a decision model of its own."""
    is_decision_model = getattr(lm, "is_decision_model", False) or getattr(lm, "supports_decision_requests", False)
    return QuestionAdapter if is_decision_model else ReplyAdapter


def generated_outputs(signature: SignatureMeta) -> list[str]:
    """The outputs that only a model that writes text can give."""
    fields = reply_schema(signature)["properties"]
    answered = {name for name, schema in fields.items() if schema.get("type") == "boolean"}
    if "decision" in fields:
        answered |= {"decision", "probability"}
    return [name for name in fields if name not in answered]


class QuestionAdapter(ReplyAdapter):
    """The inputs are the request's state. The program's own words go in the questions, where no input can reach."""

    def _ask(self, lm: Any, config: Values, signature: SignatureMeta, demos: Demos, inputs: Values) -> Values:
        if written := generated_outputs(signature):
            raise NeedsTextError(f"{lm.model} only answers yes/no questions, so it cannot write `{written[0]}`.")
        fields = reply_schema(signature)["properties"]
        names = [name for name in fields if name == "decision" or fields[name].get("type") == "boolean"]
        state = {name: as_json(inputs[name]) for name in signature.input_fields if name in inputs}
        schema = {"type": "object", "properties": {name: {"type": "boolean"} for name in names}}
        questions = {name: {"type": "noul", "instructions": self._question(name, signature, demos)} for name in names}
        asked = Config(response_format={"type": "json_schema", "schema": schema}, extensions={"questions": questions})
        request = Request(lm.model, (Message.user(DataPart(value=state)),), config=asked)
        answer = self._send(lm, request, signature).message.parts[0]
        if not isinstance(answer, DataPart):
            raise BadReply(signature, "", "it holds no answers")
        outputs = dict(answer.value)
        if "decision" in fields and fields["decision"].get("type") != "boolean":
            outputs["decision"] = "ACT" if outputs["decision"] else "ABSTAIN"
        if "probability" in fields and "decision" in fields:
            outputs["probability"] = answer.probabilities["decision"]["true"]
        return outputs

    def _question(self, name: str, signature: SignatureMeta, demos: Demos) -> str:
        say, settings, inputs = PHRASES[self.settings.language], self.settings, signature.input_fields
        shown = [demo for demo in demos if name in demo and is_shown(demo, signature, partial=self.partial_demos)]
        sections = [
            signature.instructions,
            settings.policy_text,
            "\n".join([say.state, *(f"- `{key}`: {description_of(field)}" for key, field in inputs.items())]),
            *(f"{say.example}\n{blocks(inputs, demo)}\n{one_line({name: demo[name]})}" for demo in shown),
            settings.hint_text,
            description_of(signature.output_fields[name]) or name,
            say.yes_means_act if name == "decision" else "",
        ]
        return "\n\n".join(filter(None, sections))
