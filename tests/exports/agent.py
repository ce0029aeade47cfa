"""Someone else's agent. It reads jobs as JSON, runs each one's export on a plain `dspy.LM`, and prints the verdicts."""

import asyncio
import json
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

sys.path.append(sys.argv[1])
assert not any(map(find_spec, ["ise_dspy", "sklearn", "numpy", "datasets", "litellm", "torch", "typer"]))

import dspy  # noqa: E402
from dspy.lm15 import AccessPolicy, OpenAIChatCompat, ProviderDefinition, register_provider  # noqa: E402


def run(folder, scenarios, lm=None, gate_lm=None, bind=False, awaited=False, explained=False):
    if "deliberator" in sys.modules and Path(sys.modules["deliberator"].__file__).parents[1] != Path(folder):
        for name in [name for name in sys.modules if name.partition(".")[0] == "deliberator"]:
            del sys.modules[name]
    sys.path.insert(0, folder)
    import deliberator

    sys.path.remove(folder)
    module, model = deliberator.load(), lm and connect(**lm)
    assert isinstance(module, dspy.Module)
    if bind:
        module = module.deepcopy()
        module.set_lm(model)
    before = model and dict(model.kwargs)
    with dspy.context(lm=None if bind else model, gate_lm=gate_lm and connect(**gate_lm)):
        verdicts = [decide(module, scenario, awaited, explained) for scenario in scenarios]
    assert (model and model.kwargs) == before and dspy.settings.lm is None and dspy.settings.adapter is None
    return verdicts


def connect(model, **settings):
    if model.startswith("local/"):  # To send the switch for hidden reasoning.
        compat = OpenAIChatCompat(thinking_format="qwen_chat_template", max_tokens_field="max_tokens")
        access = AccessPolicy(provider="local", base_url=settings.pop("api_base"))
        register_provider(ProviderDefinition.chat(access, compat=compat), replace=True)
    return dspy.LM(model, **{"api_key": "none", "cache": False, "num_retries": 0} | settings)


def decide(module, scenario, awaited, explained):
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            verdict = asyncio.run(module.acall(scenario=scenario)) if awaited else module(scenario=scenario)
    except Exception as error:
        return {"error": type(error).__name__, "message": " ".join([str(error), *getattr(error, "__notes__", ())])}
    said = [str(warning.message) for warning in caught if warning.category is UserWarning]
    names = ["decision", "probability", *(["own_decision", "rationale", "decided_by"] if explained else [])]
    return {name: getattr(verdict, name) for name in names} | ({"warnings": said} if said else {})


print(json.dumps([run(**job) for job in json.load(sys.stdin)]))
