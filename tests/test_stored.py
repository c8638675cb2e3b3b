"""Format 1, as it was first written, must go on opening. Add to `stored/`, and never renew it."""

from pathlib import Path

import pytest

import harken
from harken.manifest import read_manifest
from harken.model.run import Run
from harken.model.torch_backend import TorchBackend
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer
from harken.training.recipe import Recipe, load_recipe

STORED = Path(__file__).with_name("stored")
SPEECH = read_manifest(STORED / "speech.jsonl")
# The first is the default.
METHODS = {
    "u2pp": ["rescore", "attention", "ctc-beam", "ctc-greedy"],
    "transducer": ["rnnt-beam", "rnnt-greedy", "ctc-greedy"],
    "las": ["attention", "ctc-greedy"],
}


def check(recognizer):
    for utterance in SPEECH:
        assert recognizer.transcribe(utterance.wav).text == utterance.txt
        # The margin: a tenth less volume moves the scores further than any CPU's rounding.
        assert recognizer.transcribe(0.9 * utterance.clip.read(8000), 8000).text == utterance.txt


@pytest.mark.parametrize("form", ["run", "exported"])
@pytest.mark.parametrize(("family", "method"), [(f, m) for f in METHODS for m in METHODS[f]])
def test_each_opens_and_gives_its_text(family, form, method):
    chosen = {} if method == METHODS[family][0] else {"method": method}
    recognizer = harken.load(STORED / family / form, threads=1, **chosen)
    assert recognizer.method == method
    check(recognizer)


@pytest.mark.parametrize("form", ["run", "exported"])
@pytest.mark.parametrize("family", ["u2pp", "transducer"])
def test_those_that_stream_give_it_in_chunks(family, form):
    check(harken.load(STORED / family / form, threads=1, chunk_ms=640))


@pytest.mark.parametrize("family", METHODS)
def test_a_runs_recipe_is_still_read_and_describes_its_model(family):
    run = STORED / family / "run"
    config = Run.load(run).model.config
    assert Recipe.from_yaml(run / "recipe.yaml").model() == config
    assert load_recipe("demo", [f"init={run}"]).features == config.features


def test_a_trainable_export_gives_back_its_run():
    run = Run.load(STORED / "u2pp/exported")
    check(Recognizer(TorchBackend(run), DecodingOptions(threads=1)))
