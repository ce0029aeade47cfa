"""What `ise export` writes, leaves alone and refuses."""

import hashlib
import json
import sys

import pytest

import ise_dspy as ise
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.deliberators.variants.one_call import Direct
from tests.exports.programs import READOUT, calibrated

FORMATS = ["dspy", "prompts"]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("format", FORMATS)
def test_the_card_gives_the_model_the_data_and_the_scores(format, compiled, ise_cli, tmp_path):
    program = compiled("ise-internalized")
    results = ise.load(program).results

    done = ise_cli("export", program, "--format", format, "--out", tmp_path / "out", "--json")

    card = (tmp_path / json.loads(done.stdout)["card"]).read_text("utf-8")
    assert "openai/simulated" in card and f"Data: {results['data']}" in card and "training text" in card
    for name, score in results["test"].items():
        assert f"| {name} | {score['rows']} | {score['f1']:.3f} [" in card


def test_a_name_stays_text_on_the_card(tmp_path):
    program = calibrated("direct", tmp_path / "p.json", record_fields=["<b>\n# [a](b)", "last_seen"])

    card = (ise.export(program, tmp_path) / "CARD.md").read_text("utf-8")

    assert r"Record fields: \<b\> \# \[a\](b), last_seen" in card and "no test results" in card


@pytest.mark.parametrize("format", FORMATS)
def test_no_key_or_address_is_exported(format, serve, sim_file, monkeypatch, tmp_path):
    server = serve()
    monkeypatch.setenv("MY_KEY", "planted-key")
    program = ise.compile("direct", sim_file(40), optimiser="none", api_key_env="MY_KEY", **server.options)
    calls = server.count

    written = b"".join(contents(ise.export(program, tmp_path / "out", format=format)).values())

    assert server.headers[0]["Authorization"] == "Bearer planted-key" and server.count == calls
    assert not any(secret in written for secret in (b"planted-key", b"MY_KEY", b"127.0.0.1"))


def test_a_folder_named_deliberator_is_the_package(tmp_path):
    assert ise.export("direct", tmp_path / "deliberator") == ise.export("direct", tmp_path) == tmp_path / "deliberator"
    assert (tmp_path / "deliberator" / "__init__.py").is_file()


@pytest.mark.parametrize("format", FORMATS)
def test_exporting_again_replaces_the_export_and_nothing_else(format, tmp_path):
    folder = ise.export("cot", tmp_path / "old", format=format)
    (folder / "README.md").write_text("mine")
    (folder / "retired.py").write_text("from an earlier release")
    manifest = json.loads((folder / ".ise-export.json").read_bytes())
    manifest |= {"retired.py": hashlib.sha256(b"from an earlier release").hexdigest()}
    (folder / ".ise-export.json").write_text(json.dumps(manifest))

    ise.export("direct", tmp_path / "old", format=format)

    assert contents(folder) == contents(ise.export("direct", tmp_path / "new", format=format)) | {"README.md": b"mine"}


@pytest.mark.parametrize("exported_before", [False, True])
@pytest.mark.parametrize(("format", "name"), [("dspy", "deliberator/state.py"), ("prompts", "decide.mjs")])
def test_the_users_own_work_is_never_overwritten(format, name, exported_before, ise_cli, tmp_path):
    if exported_before:
        ise.export("cot", tmp_path, format=format)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)

    done = ise_cli("export", "direct", "--format", format, "--out", tmp_path)

    assert done.exit_code == 2 and name in done.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_cannot_be_the_folder(format, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ise.InputError, match="Not a directory"):
        ise.export("direct", tmp_path / "notes", format=format)


def test_prompts_covers_exactly_the_variants_that_are_listed_with_it(ise_cli, tmp_path):
    for variant in json.loads(ise_cli("variants", "--json").stdout):
        name = variant["name"]
        done = ise_cli("export", name, "--format", "prompts", "--out", tmp_path / name)
        assert (done.exit_code == 0) == (tmp_path / name).exists() == ("prompts" in variant["exports"])
        assert done.exit_code == 0 or (done.exit_code == 2 and f"{name} makes several calls" in done.stderr)


@pytest.mark.parametrize("format", FORMATS)
def test_a_readout_over_hidden_states_is_refused(format, tmp_path):
    program = calibrated("direct", tmp_path / "p.json", readout=READOUT | {"hidden_weights": [0.1, 0.2]})
    with pytest.raises(ise.InputError, match="--no-hidden-states"):
        ise.export(program, tmp_path / "out", format=format)
    assert not (tmp_path / "out").exists()


def test_a_variant_of_the_users_own_is_refused(monkeypatch, tmp_path):
    monkeypatch.setitem(VARIANTS, "mine", type("Mine", (Direct,), {}))
    with pytest.raises(ise.InputError, match="mine is a variant of your own"):
        ise.export("mine", tmp_path)


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(ise.InputError, match="Did you mean 'prompts'"):
        ise.export("direct", tmp_path, format="prompt")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (None, None, "cut short"),
        ('"format_version": 3', '"format_version": 99', "newer"),
        ('"threshold": 0.4', '"threshold": "high"', "threshold"),
        ('"type": "text"', '"type": "planted_module.Type"', "unknown type"),
    ],
)
def test_a_damaged_program_is_refused_in_one_line(old, new, message, ise_cli, monkeypatch, tmp_path):
    (tmp_path / "planted_module.py").write_text("Type = str")
    monkeypatch.syspath_prepend(tmp_path)
    program = calibrated("direct", tmp_path / "p.json")
    text = program.read_text()
    program.write_text(text.replace(old, new) if new else text[: len(text) // 2])

    done = ise_cli("export", program, "--out", tmp_path / "out")

    assert done.exit_code == 2 and message in done.stderr and done.stderr.count("\n") == 1
    assert not (tmp_path / "out").exists() and "planted_module" not in sys.modules
