import json
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
from media import write_audio

from harken.cli.demo import CORPUS
from harken.manifest import read_manifest


@pytest.fixture
def audio(speech, tmp_path):
    return write_audio(tmp_path / "one [bold].wav", speech[0][0], 16000)


def test_transcribe_prints_text_or_json(cli, models, speech, audio):
    samples, text = speech[0]
    assert cli("transcribe", audio, "--model", models["int8"]) == (0, [text], [])
    _, (line,), _ = cli("transcribe", audio, "--model", models["int8"], "--format", "json")
    entry = json.loads(line)
    assert (entry["file"], entry["text"]) == (str(audio), text)
    assert entry["duration"] == pytest.approx(len(samples) / 16000, abs=1e-3)
    assert [word["word"] for word in entry["words"]] == text.split()
    assert all(0 <= w["start"] < w["end"] <= entry["duration"] + 1e-3 for w in entry["words"])


def test_bad_files_are_reported_and_the_others_transcribed(cli, models, speech, audio, tmp_path):
    (tmp_path / "junk.wav").write_bytes(b"not audio" * 50)
    (tmp_path / "empty.mp3").touch()
    (tmp_path / "bare").mkdir()
    bad = [tmp_path / name for name in ("bare", "junk.wav", "missing.wav", "empty.mp3")]
    status, out, errors = cli("transcribe", bad[0], audio, *bad[1:], "--model", models["int8"])
    assert (status, out) == (1, [f"{audio}\t{speech[0][1]}"])
    assert [error.split(": ")[1] for error in errors] == list(map(str, bad))


@pytest.mark.parametrize("raw", [False, True])
def test_a_pipe_shows_partial_text_while_it_is_open(models, speech, audio, raw):
    samples, text = speech[0]
    data = (samples * 32767).astype(np.int16).tobytes() if raw else audio.read_bytes()
    command = [sys.executable, "-m", "harken", "transcribe", "-", "--model", models["int8"]]
    command += ["--chunk-ms", "320", *(["--raw-rate", "16000"] if raw else [])]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        process.stdin.write(data[:40_000])
        process.stdin.flush()
        partial = process.stderr.readline().decode()
        out, _ = process.communicate(data[40_000:])
        watchdog.cancel()
    assert partial.startswith(f"... {text.split()[0]}")
    assert (process.returncode, out.decode().strip()) == (0, text)


def test_evaluate_counts_known_errors(cli, models, manifest, tmp_path):
    lines = [json.loads(line) for line in manifest.read_text(encoding="utf-8").splitlines()]
    lines[0]["txt"] += " one more"
    words = sum(len(line["txt"].split()) for line in lines)
    lines.append({"key": "gone", "wav": "gone.wav", "txt": "x"})
    (tmp_path / "m").write_text("\n".join(map(json.dumps, lines)), encoding="utf-8")
    status, (line,), (error,) = cli("evaluate", tmp_path / "m", "--model", models["int8"], "--json")
    scores = json.loads(line)
    assert (status, scores["utterances"], scores["unreadable"]) == (1, 10, 1)
    assert scores["wer"] == pytest.approx(200 / words, abs=1e-3) and scores["rtf"] > 0
    assert "gone.wav" in error


@pytest.mark.parametrize(
    ("form", "file", "content", "cause"),
    [
        ("int8", "model.json", '{"format_version": 99}', "format version 99 is newer"),
        ("run", "run.json", '{"format_version": 99}', "format version 99 is newer"),
        ("int8", "model.json", "{", "damaged JSON"),
        ("int8", "units.json", "[]", "Input should be"),
        ("int8", "encoder.onnx", "junk", "damaged"),
        ("int8", "weights.bin", "junk", "damaged"),
        ("run", "model.safetensors", "junk", "damaged"),
    ],
)
def test_a_bad_model_gets_one_line(cli, models, audio, tmp_path, form, file, content, cause):
    model = shutil.copytree(models[form], tmp_path / "model")
    (model / file).write_text(content, encoding="utf-8")
    status, out, (error,) = cli("transcribe", audio, "--model", model)
    assert (status, out) == (1, []) and file in error and cause in error


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("transcribe a.wav --model nowhere", "nowhere: No such file"),
        ("transcribe a.wav --model . --chunk-ms -5", "chunk"),
        ("transcribe a.wav --method best", "--method"),
        ("train an5 --train . --out run", "an5: neither a file nor a built-in recipe"),
        ("train an4-u2 --train . --out run encoder.depth=3", "unknown key 'encoder.depth'"),
        ("train an4-u2 --train . --out run encoder.heads=7", "multiple of twice the heads"),
        ("train an4-u2 --train . --out run train.seed", "section.key=value"),
        ("train an4-u2 --train . --out run", "it has no audio, manifest"),
        ("export . --out model", "not a training run"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    status, out, (error,) = cli(*arguments.split())
    assert status and not out and cause in error
    assert not list(tmp_path.iterdir())


def test_inspect_saves_a_picture_and_each_heads_outputs(
    cli, models, manifest, utterances, tmp_path
):
    key, words = utterances[0].key, utterances[0].txt.split()
    command = ["inspect", manifest, "--model", models["run"], "--out", tmp_path / "a.png"]
    assert cli(*command, "--id", key)[:2] == (0, [str(tmp_path / "a.png"), str(tmp_path / "a.npz")])
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    with np.load(tmp_path / "a.npz") as arrays:
        for head in ("ctc", "transducer", "decoder"):
            best = [arrays["units"][unit][1:] for unit in arrays[head].argmax(axis=1) if unit > 2]
            assert best[0] == words[0] and set(best) <= set(words)
        assert arrays["attention"].shape == (len(words) + 1, len(arrays["ctc"]))
    assert "no utterance has the key 'x'" in cli(*command, "--id", "x")[2][0]


def test_the_demo_runs_from_training_to_streaming(cli, tmp_path):
    status, out, _ = cli("demo", tmp_path, "train.max_steps=700", "decoder=null")
    (scores,) = (line for line in out if line.startswith("WER"))
    assert status == 0 and float(scores.split()[1].rstrip("%")) < 30
    assert any(line.startswith("heard: ") for line in out)


def test_the_demo_corpus_is_small_and_its_test_sentences_are_new():
    assert sum(path.stat().st_size for path in CORPUS.iterdir()) <= 3_000_000
    train, test = ({u.txt for u in read_manifest(CORPUS / f"{s}.jsonl")} for s in ("train", "test"))
    assert len(test) == 75 and not train & test
