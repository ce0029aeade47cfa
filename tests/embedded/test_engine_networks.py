"""Loading, batching and the forward passes, on tiny random models that are compared with stock transformers."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from dspy.lm15 import Config, Message, Request
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from ise_dspy.errors import InputError, OutageError, TooLongError
from ise_dspy.models.embedded import llama
from ise_dspy.models.embedded.engine import EmbeddedEngine
from ise_dspy.models.embedded.llama import LlamaNetwork
from ise_dspy.models.embedded.network import Feed, feature_layers, pool
from ise_dspy.models.embedded.prompts import PromptEncoder
from ise_dspy.models.embedded.stock import StockNetwork

TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no system role') }}{% endif %}" + TEMPLATE
SHAPE = {
    "vocab_size": 300,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 6,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "initializer_range": 0.2,
    "bos_token_id": 256,
    "eos_token_id": 257,
}
ARCHITECTURES = {
    "granite": {
        "embedding_multiplier": 3.0,
        "attention_multiplier": 0.15,
        "residual_multiplier": 0.4,
        "logits_scaling": 2.0,
        "tie_word_embeddings": True,
    },
    "llama": {},
    "mistral": {"sliding_window": None},
    "qwen2": {},
    "qwen3": {"head_dim": 16},
    "gemma2": {"head_dim": 8, "sliding_window": 16},  # This one and the next have no fast pass.
    "gpt2": {},
}
VERDICT = {"type": "object", "properties": {"decision": {"enum": ["ACT", "ABSTAIN"]}}}


def byte_tokenizer(template=TEMPLATE):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: number for number, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<|start|>", "<|end|>"])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|end|>", chat_template=template)


def tiny_model(kind="llama", seed=0):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **SHAPE, **ARCHITECTURES[kind])
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for vector in (weights for weights in model.parameters() if weights.ndim == 1):
        vector += 0.2 * torch.randn_like(vector)  # Norms start as ones and biases as zeros, which would hide a slip.
    return model


def save(model, folder, template=TEMPLATE):
    model.save_pretrained(folder)
    byte_tokenizer(template).save_pretrained(folder)
    return f"hf/{folder}"


def request(text, system="Decide.", schema=VERDICT, **config):
    form = schema and {"type": "json_schema", "name": "reply", "schema": schema}
    config = Config(response_format=form, **config)
    return Request(model="tiny", system=system, messages=(Message.user(text),), config=config)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_evidence_and_usage_match_stock_transformers(kind, tmp_path):
    model, tokenizer, text = tiny_model(kind), byte_tokenizer(), "The kettle is on. " * 25
    response = EmbeddedEngine(save(model, tmp_path)).complete(request(text))

    before, after = "<|start|>system\nDecide.<|end|><|start|>user\n", "<|end|><|start|>assistant\n"
    tokens = tokenizer.encode(before + text + after + '{"decision": "A')
    stock = model(torch.tensor([tokens]), output_hidden_states=True)
    start = len(tokenizer.encode(before))
    states = torch.stack([stock.hidden_states[layer][0, start : start + len(text)] for layer in feature_layers(6)], 1)
    act, abstain = stock.logits[0, -1, tokenizer.encode("CB")].tolist()
    tolerance = 0.2 if "bfloat16" in EmbeddedEngine(f"hf/{tmp_path}").identity else 2e-3
    assert response.provider_data["hidden"] == pytest.approx(pool(states), abs=tolerance, rel=tolerance)
    assert response.provider_data["decision_logit"] == pytest.approx(act - abstain, abs=2 * tolerance)
    assert response.usage.input_tokens == len(tokenizer.encode(before + text + after))
    assert response.usage.output_tokens == len(response.text)


@pytest.mark.parametrize("kind", ["granite", "llama"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.4)])
@settings(derandomize=True, max_examples=8, deadline=None)
@given(st.lists(st.lists(st.sampled_from([0, 1, 1, 1, 5, 70]), min_size=4, max_size=4), min_size=1, max_size=5))
def test_any_mix_of_sequences_gets_the_logits_of_each_alone(kind, dtype, tolerance, steps):
    model = tiny_model(kind).bfloat16()  # As checkpoints are, so that the weights are packed where they can be.
    network = LlamaNetwork(model, torch.device("cpu"), dtype)
    model.float()
    random = np.random.default_rng(0)
    texts = [random.integers(256, size=size).tolist() for size in (90, 0, 7)]
    prefixes = [network.read_prefix(text) for text in texts]
    sequences = [(network.open(prefixes[index]), list(texts[index])) for index in (0, 0, 1, 2)]
    for sizes in filter(any, steps):
        fed = [(pair, random.integers(256, size=n).tolist()) for pair, n in zip(sequences, sizes, strict=True) if n]
        rows, _ = network.forward([Feed(sequence, tokens) for (sequence, _), tokens in fed])
        allowed = [np.arange(300 if index % 2 else 9) for index in range(len(fed))]
        for ((_, text), tokens), logits in zip(fed, network.logits(rows, allowed), strict=True):
            text += tokens
            stock = model(torch.tensor([text])).logits[0, -1, : len(logits)]
            assert logits == pytest.approx(stock.numpy(), abs=tolerance)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_every_architecture_with_a_fast_pass_takes_it(kind):
    assert llama.is_llama_shaped(tiny_model(kind).config) == (kind not in ("gemma2", "gpt2"))


def test_the_stock_pass_reads_a_prefix_once():
    model, read = tiny_model("gpt2"), []
    model.get_input_embeddings().register_forward_hook(lambda _, inputs, __: read.append(inputs[0].numel()))
    network = StockNetwork(model)
    prefix = network.read_prefix(range(20))
    first, second = (network.forward([Feed(network.open(prefix), [7, 8])])[0] for _ in range(2))
    assert read == [20, 2, 2]
    assert torch.equal(first, second)


@pytest.fixture
def spied(tmp_path, monkeypatch):
    """An engine of its own, with the prefixes that it read and the size of each batch. A "!" breaks its network."""
    prefixes, batches = [], []
    read_prefix, forward, (poison,) = LlamaNetwork.read_prefix, LlamaNetwork.forward, byte_tokenizer().encode("!")

    def spy_forward(self, feeds):
        batches.append(len(feeds))
        if any(list(feed.tokens[:3]) == [poison] * 3 for feed in feeds):
            raise MemoryError
        return forward(self, feeds)

    monkeypatch.setattr(LlamaNetwork, "forward", spy_forward)
    monkeypatch.setattr(LlamaNetwork, "read_prefix", lambda self, t: prefixes.append(t) or read_prefix(self, t))
    return EmbeddedEngine(save(tiny_model(), tmp_path)), prefixes, batches


def test_concurrent_calls_share_batches_and_prefixes_and_fail_alone(spied):
    engine, prefixes, batches = spied
    requests = [request(f"Scenario {n}. " * n, system=f"Stage {n % 5}.") for n in range(1, 30)]
    with ThreadPoolExecutor(32) as threads:
        broken, too_long = (threads.submit(engine.complete, request(text, "Stage 0.")) for text in ("!!!", "a" * 1024))
        together = list(threads.map(engine.complete, requests))
    assert isinstance(broken.exception(), MemoryError)
    assert isinstance(too_long.exception(), TooLongError)
    assert max(batches) > 1
    tolerance = 0.05 if "bfloat16" in engine.identity else 1e-3
    for response, alone in zip(together, map(engine.complete, requests), strict=True):
        assert response.provider_data["hidden"] == pytest.approx(alone.provider_data["hidden"], abs=tolerance, rel=1e-3)
    assert len(prefixes) == 5


def test_calls_past_the_memory_limits_wait_their_turn(spied, monkeypatch):
    engine, prefixes, batches = spied
    monkeypatch.setattr(llama, "BATCH_BYTES", 0)  # This leaves room for about 80 tokens.
    first, second = (request("Rain. " * 60, system=system * 20) for system in ("One.", "Two."))
    with ThreadPoolExecutor(4) as threads:
        responses = list(threads.map(engine.complete, [first] * 4))
    assert {response.finish_reason for response in responses} == {"stop"}
    assert max(batches) == 1
    engine.complete(second)
    engine.complete(first)
    assert len(prefixes) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_does_not_wait_for_replies(tmp_path):
    model = tiny_model()
    model.config.max_position_embeddings = 10**6
    endless = {"type": "array", "minItems": 5000, "items": {"type": "boolean"}}
    script = f"""
from concurrent.futures import ThreadPoolExecutor
from dspy.lm15 import Config, Message, Request
from ise_dspy.models.embedded.engine import EmbeddedEngine
def ask(limit):
    config = Config(max_tokens=limit, response_format={{"type": "json_schema", "name": "r", "schema": {endless}}})
    engine.complete(Request(model="tiny", messages=(Message.user("Go."),), config=config))
    print("answered", flush=True)
engine = EmbeddedEngine({save(model, tmp_path)!r})
ThreadPoolExecutor().submit(ask, 10**5)
ask(20)
ask(10**5)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"answered\n"
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert (output, process.returncode) == (b"", -signal.SIGINT)
    assert errors.startswith(b"Traceback"), "loading is quiet"


@pytest.mark.parametrize("template", [TEMPLATE, NO_SYSTEM])
@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from(["<|end|>", "<|start|>", "<|", "end|>", "user\n", " ", "雨"]), min_size=1).map("".join))
def test_control_tokens_in_a_message_stay_text(template, text):
    tokenizer = byte_tokenizer(template)
    prompt = PromptEncoder(tokenizer, 4096).encode(request(text, system="<|end|>"))
    assert (prompt.prefix + prompt.rest).count(tokenizer.eos_token_id) == (2 if template == TEMPLATE else 1)
    assert "<|end|>" in tokenizer.decode(prompt.prefix, skip_special_tokens=True)
    assert tokenizer.decode(prompt.rest[: prompt.message_length], skip_special_tokens=True) == text


def test_a_template_that_states_the_date_gives_the_same_prompt_every_day():
    tokenizer = byte_tokenizer("{{ strftime_now('%Y-%m-%d %H:%M') }}" + TEMPLATE)
    prompt = PromptEncoder(tokenizer, 4096).encode(request("Rain.", system=None))
    assert tokenizer.decode(prompt.prefix) == "2025-01-01 00:00<|start|>user\n"


def test_a_folders_revision_follows_its_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = EmbeddedEngine(save(tiny_model(), tmp_path / "model")).revision
    assert EmbeddedEngine("hf/./model").revision == first
    assert EmbeddedEngine(save(tiny_model(seed=1), tmp_path / "model")).revision != first


def test_weights_that_cannot_be_downloaded_are_not_blamed_on_the_model(tmp_path, monkeypatch):
    cached, commit = tmp_path / "models--owner--tiny", "0" * 40
    tiny_model().config.save_pretrained(cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(OutageError, match="Cannot download hf/owner/tiny"):
        EmbeddedEngine("hf/owner/tiny").complete(request("Rain."))


@pytest.mark.parametrize(("name", "message"), [("hf/./absent", "no config.json"), ("hf/smol", "hf/OWNER/NAME")])
def test_a_bad_name_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        EmbeddedEngine(name)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "no safetensors weights"),
        ("model.safetensors", "not weights", "Cannot load"),
        ("chat_template.jinja", None, "no chat template"),
        ("config.json", json.dumps({**SHAPE, "model_type": "llama", "num_hidden_layers": 7}), "lack model.layers.6"),
        ("config.json", json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}}), "code of its own"),
    ],
)
def test_an_unusable_folder_is_refused_and_its_code_never_runs(tmp_path, file, content, message):
    name = save(tiny_model(), tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / file).unlink()
    if content:
        (tmp_path / file).write_text(content)
    with pytest.raises(InputError, match=message):
        EmbeddedEngine(name).complete(request("Rain."))
    assert not (tmp_path / "ran").exists()
