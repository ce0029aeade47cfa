import json

import pytest
import yaml


@pytest.fixture
def recipe(tmp_path, sim_file):
    """Write a small recipe for a server, beside its 40 rows. The keys given take the place of its own."""
    sim_file(40)

    def write(server, **keys):
        model = {"name": "openai/simulated", "api_base": server.url}
        document = {"data": "rows.jsonl", "models": [model], "variants": ["direct", "cot"], "optimisers": ["none"]}
        path = tmp_path / "recipe.yaml"
        path.write_text(yaml.safe_dump(document | keys, allow_unicode=True), encoding="utf-8")
        return path

    return write


@pytest.fixture
def stored():
    """All that a sweep's cells hold, but for how long their calls took."""

    def read(folder):
        def content(path):
            text = path.read_text(encoding="utf-8")
            return (
                [json.loads(line) | {"seconds": 0} for line in text.splitlines()] if path.suffix == ".jsonl" else text
            )

        return {str(path.relative_to(folder)): content(path) for path in folder.glob("cells/*/[!.]*")}

    return read
