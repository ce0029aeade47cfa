"""The real English encoder, from the model hub."""

import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ise_dspy.deliberators.tiers.checkpoints import Checkpoint, EncoderError
from ise_dspy.deliberators.tiers.encoder import ENGLISH, MULTILINGUAL, Encoder, default_for
from ise_dspy.deliberators.tiers.recent import RecentTexts


def test_texts_of_like_meaning_are_close():
    vectors = Encoder().encode(["The parcel has arrived.", "Your package was delivered.", "Rain is due.", "", "\ud83d"])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert vectors[0] @ vectors[1] > 0.5 > vectors[0] @ vectors[2]


def test_the_end_of_a_long_text_counts():
    start = "The parcel has arrived. " * 120
    plain, mixed, ending = Encoder().encode([start, start + "A wolf howls. " * 60, "A wolf howls."])
    assert mixed @ ending > plain @ ending + 0.15


def test_a_vector_depends_on_no_batch_thread_or_cache(monkeypatch):
    monkeypatch.setattr(Encoder()._loaded(), "vectors", RecentTexts(3))
    texts = [f"Room {number} is free." for number in range(12)]
    together = Encoder().encode(texts)
    with ThreadPoolExecutor(4) as pool:
        apart = list(pool.map(lambda text: Encoder().encode([text])[0], texts * 2))
    assert np.array_equal(apart, [*together, *together])
    assert len(Encoder()._loaded().vectors) == 3


def test_a_downloaded_encoder_needs_no_connection(monkeypatch):
    pinned = Encoder().pinned()
    monkeypatch.setattr(socket, "socket", None)
    assert len(pinned.revision) == 40
    assert Checkpoint.find(ENGLISH, None) == Checkpoint.find(ENGLISH, pinned.revision)


def test_a_folder_is_pinned_by_its_weights(tmp_path):
    with pytest.raises(EncoderError, match=r"must hold tokenizer\.json"):
        Encoder(name=str(tmp_path)).pinned()
    source = Checkpoint.find(ENGLISH, None)
    shutil.copy(source.folder / "tokenizer.json", tmp_path)
    shutil.copy(source.weights, tmp_path / "model.onnx")
    pinned = Encoder(name=str(tmp_path)).pinned()
    assert np.array_equal(pinned.encode(["Hello"]), Encoder().encode(["Hello"]))
    (tmp_path / "model.onnx").write_bytes(b"other weights")
    with pytest.raises(EncoderError, match="has changed since the compile"):
        Checkpoint.find(pinned.name, pinned.revision)
    with pytest.raises(EncoderError, match="could not be read"):
        Checkpoint.find(pinned.name, None).load()


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("José left at nine, and the train to the coast is on time.", ENGLISH),
        ("cpu=93% disk=41%", ENGLISH),
        ("mmdeploy 怎么安装", MULTILINGUAL),
        ("Le colis est devant la porte.", MULTILINGUAL),
        ("Посылка у двери.", MULTILINGUAL),
    ],
)
def test_the_language_chooses_the_encoder(text, name):
    assert default_for([text]) == name
