"""The slips of somebody's first day, and what each command says to do next."""

import shlex
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from media import lay_out, write, write_audio
from speech_corpus import RATE, sentence
from tones import ToneModel, tone_recognizer

from harken.cli import app
from harken.cli.console import console
from harken.cli.transcripts import file_transcript
from harken.corpora import read_corpus
from harken.corpora.speaker_folders import name_speakers_by_folder
from harken.corpora.splits import speakers_of
from harken.errors import HarkenError
from harken.importers.pretrained import load_pretrained
from harken.manifest import Utterance
from harken.model.run import Run
from harken.preparation.lm_text import read_sentences
from harken.pretrained import is_pretrained
from harken.runtime.options import DecodingOptions
from harken.runtime.result import Result
from harken.text.normaliser import TextNormaliser
from harken.training.checkpoints import Score
from harken.training.diagnosis import Record, flat_loss, undertrained
from harken.training.initial import initial_run
from harken.training.recipe import load_recipe


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr(type(console), "is_terminal", property(lambda own: own is console))


@pytest.fixture
def model(monkeypatch):
    model = ToneModel(["go left right stop"])
    monkeypatch.setattr("harken.api.load", lambda *_: tone_recognizer(model))
    return model


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("talk.mp3", "harken transcribe talk.mp3"),
        ("transcibe", 'Did you mean "transcribe"? harken --help'),
        ("prepare recordings", "give --out. The folder to write."),
        ("transcribe talk.mp3 --beam", "give --beam a value."),
        ("train", "give RECIPE. A built-in recipe, such as finetune"),
        ("serve models/mine", "'models/mine' is one argument too many; a model goes after --model"),
        ("export a b --out c", "'b' is one argument too many; see harken export --help"),
        ("transcribe talk.mp3 -o a", "see harken transcribe --help"),
        ("transcribe https://example.com/a.mp4", "download it first"),
        ("transcribe models/mine", "it is a model, which goes after --model"),
        ("transcribe models", "no audio or video file in this folder"),
        ("transcribe talk.mp3 --out a.srt --format vtt", "does not go with --format vtt"),
        ("transcribe talk.mp3 b.mp3 --out a.txt", "give --out FOLDER"),
        ("transcribe talk.mp3 --model base", "did you mean openai/whisper-base?"),
        ("transcribe talk.mp3 --model models/mien", "did you mean models/mine?"),
        ("transcribe talk.mp3 --model models", "name one, such as models/mine"),
        ("export models/mien --out a", "did you mean models/mine?"),
        ("evaluate models/mine", "it is a model, and this is the place for data"),
        ("train demo --train a --out b --max-minutes 3", "as in train.max_minutes=60"),
        ("train fintune --train a --out b", "did you mean finetune?"),
        ("train --train a --out b train.seed=1", "comes before its settings"),
        ("train demo --train a --out b max_minutes=3", "did you mean train.max_minutes?"),
        ("train demo --train a --out b train.max_minuts=3", "did you mean train.max_minutes?"),
        ("train demo --train a --out b encoder.layer=3", "did you mean encoder.layers?"),
        ("train demo --train a --out b trian.seed=3", "did you mean train?"),
    ],
)
def test_a_slip_gets_one_line_with_its_remedy(cli, arguments, said):
    lay_out(Path(), {"talk.mp3": "", "models/mine/model.json": "", "models/mine/weights.bin": ""})
    status, out, (error,) = cli(*arguments.split())
    assert status and not out and said in error


def test_help_names_every_option_and_tune_explains_them(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    brief, full = ("\n".join(cli("help", name)[1]) for name in ("transcribe", "tune"))
    assert all(f"--{name.replace('_', '-')}" in brief for name in DecodingOptions.model_fields)
    assert "right-to-left" in full and "right-to-left" not in brief


def test_a_folder_is_transcribed_and_out_may_name_one_file(cli, model):
    lay_out(Path(), {"talks/notes.txt": "", "talks/old/._b.wav": ""})
    model.record(first := Path("talks/a.wav"), [1, "go left", 1])
    model.record(second := Path("talks/old/b.wav"), [1, "stop", 1])
    assert cli("transcribe", "talks") == (0, [f"{first}\tgo left", f"{second}\tstop"], [])
    assert cli("transcribe", first, "--out", "a.vtt") == (0, [], [])
    assert Path("a.vtt").read_text(encoding="utf-8").startswith("WEBVTT")
    assert "already exists" in cli("transcribe", first, "--out", "a.vtt")[2][0]


def test_namesakes_keep_their_subfolders_in_out(cli, model):
    for folder, words in ("monday", "go left"), ("tuesday", "stop"):
        model.record(write(Path("calls", folder, "audio.wav")), [1, words, 1])
    assert cli("transcribe", "calls/", "--out", "text") == (0, [], [])
    written = {f.as_posix(): f.read_text(encoding="utf-8") for f in Path("text").rglob("*.txt")}
    assert written == {"text/monday/audio.txt": "go left\n", "text/tuesday/audio.txt": "stop\n"}


def test_a_warning_shows_a_control_character_as_text(cli):
    write(Path("wav.scp"), "\x1b[2Ja a.wav\n")
    write(Path("text"))
    assert cli("prepare", ".", "--out", "data")[2][0].endswith("transcript: 1 (\\x1b[2Ja)")


@pytest.mark.parametrize(
    ("folders", "voices"),
    [
        ("speaker1 speaker2", "speaker1/ speaker2/"),
        ("patient1 patient2 patient3", "patient1/ patient2/ patient3/"),
        ("Ann/may Dev/may Val/may", "ann dev val"),
        ("train/wav/Ann train/wav/Val test/wav/Bo", "ann val bo"),
        ("Ann/train Ann/test Bo/train", "ann ann bo"),
    ],
)
def test_a_speakers_folder_may_have_any_name(folders, voices):
    utterances = [Utterance("", Path(f, wav), "") for f in folders.split() for wav in "ab"]
    name_speakers_by_folder(utterances, Path())
    assert speakers_of(utterances)[::2] == voices.split()


def test_a_role_in_subtitles_does_not_hide_the_speakers_folder():
    labels = {"Ann/a": "Speaker 1", "Ann/b": "Speaker 1", "Bo/a": "Speaker 1", "Bo/b": "Host"}
    utterances = [Utterance("", Path(wav), "", speaker=label) for wav, label in labels.items()]
    name_speakers_by_folder(utterances, Path())
    assert speakers_of(utterances) == ["ann/speaker 1", "ann/speaker 1", "bo/speaker 1", "bo/host"]


def test_a_speakers_name_may_be_stored_in_several_ways():
    names = "Jos\u00e9", "Jose\u0301", "\uff21nn", "ANN"
    utterances = [Utterance("", Path("a.wav"), "", speaker=name) for name in names]
    assert speakers_of(utterances) == 2 * ["jos\u00e9"] + 2 * ["\uff41nn"]


def test_a_table_from_a_mac_finds_its_folders():
    table = "file,text\nclips/M\u00fcller/a.wav,go\nclips/gone/a.wav,stop\n"
    lay_out(Path(), {"Clips/Mu\u0308ller/a.wav": "", "list.csv": table})
    assert [u.wav.exists() for u in read_corpus(Path("list.csv"))["all"]] == [True, False]


@pytest.mark.parametrize(("on_screen", "shown"), [(True, "\\x1b[2J.wav"), (False, "\x1b[2J.wav")])
def test_a_terminal_does_not_obey_a_recordings_name(monkeypatch, on_screen, shown):
    monkeypatch.setattr("sys.stdout.isatty", lambda: on_screen)
    heard = [Result([], 1.0, True)]
    line = file_transcript("\x1b[2J.wav", heard, "text", False, True, DecodingOptions())
    assert line == f"{shown}\t\n"


def test_a_terminal_is_told_of_silence_and_of_the_track_that_was_taken(cli, model, terminal):
    with av.open("two.mkv", "w") as container:
        tracks = [container.add_stream("pcm_s16le", rate=RATE, layout="mono") for _ in range(2)]
        tracks[1].disposition = av.stream.Disposition.default
        for track in tracks:
            frame = av.AudioFrame.from_ndarray(np.zeros((1, RATE), "i2"), layout="mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux(track.encode(frame) + track.encode(None))
    silence, track = cli("transcribe", "two.mkv")[2]
    assert "no words were heard" in silence and "audio track 2 of 2" in track


def test_folders_name_the_speakers_and_the_next_command_is_given(cli, terminal):
    for index, folder in enumerate(["Ann/may", "Ann/june", "Bo", "Bo", "Cy", "Cy", "Di", "Di"]):
        samples, text = sentence(index)
        beside = write(Path("all/audio", folder, f"{index}.txt"), text)
        write_audio(beside.with_suffix(".wav"), samples, RATE)
    write(Path("all/notes.txt"), "record more")
    _, lines, hints = cli("prepare", "all", "--out", "unnamed")
    assert "  notes: no recording goes with this text" in lines
    assert "--speaker-folders" in hints[-2]
    _, _, hints = cli("prepare", "all", "--out", "my data", "--speaker-folders")
    voices = [sorted({u.speaker for u in part}) for part in read_corpus(Path("my data")).values()]
    assert len(voices) == 3 and sorted(sum(voices, [])) == ["Ann", "Bo", "Cy", "Di"]  # noqa: RUF017
    _, bound, _ = app.parse_args(shlex.split(hints[-1].partition("next: harken")[2]))
    assert bound.arguments["train"] == Path("my data") and "speaker" not in "".join(hints)
    assert (
        "several subfolders"
        in cli("prepare", "all/audio/Bo", "--out", "x", "--speaker-folders")[2][0]
    )


def test_transcripts_in_other_encodings_are_named_at_once(caplog):
    for name, encoding in ("a", "cp1252"), ("b", "utf-8"), ("c", "cp1252"):
        write(Path(f"{name}.wav"))
        write(Path(f"{name}.txt"), "caf\u00e9", encoding)
    with pytest.raises(HarkenError, match=r"a\.txt: not UTF-8.*1 more cannot be read: c\.txt"):
        read_corpus(Path())
    read_corpus(Path(), "cp1252")
    assert "--encoding garbles" in caplog.text and "1 (b.txt)" in caplog.text


def test_a_run_that_is_learning_slowly_is_undertrained_and_not_flat():
    def history(*losses, cer=90):
        return [Record(4.7, Score(cer, loss, cer)) for loss in losses]

    learning, stuck = history(4.78, 4.69, 4.4), history(4.78, 4.78, 4.77)
    assert not flat_loss(learning) and "after 3.0 passes" in undertrained(learning, 3)
    assert flat_loss(stuck) and not undertrained(stuck, 3)
    assert not undertrained(history(3, 2, 1, cer=10), 3) and not undertrained(learning, 40)


def test_a_download_is_announced_and_the_manuals_folders_start_none(monkeypatch, caplog):
    assert not is_pretrained(Path("models/mine")) and not is_pretrained(Path("runs/mine"))
    monkeypatch.setattr("harken.importers.whisper.sections", lambda _: {})
    config = write(Path("config.json"), '{"model_type": "whisper"}')

    def download(_, file):
        if file != config.name:
            raise OSError(caplog.text)
        return config

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    caplog.set_level("INFO", "harken")
    with pytest.raises(HarkenError, match="downloading someone/model from Hugging Face"):
        load_pretrained(Path("someone/model"))


def test_a_rare_foreign_letter_is_added_to_the_bundled_models_units():
    recipe, source = load_recipe("finetune", ["init=bundled"]), Run.load(Path("bundled"))

    def started_on(*texts):
        corpus = SimpleNamespace(texts=lambda: list(texts), training=[])
        return initial_run(recipe, corpus, source.units.normaliser)

    run = started_on(*30 * ["we met them at the station"], "a café")
    assert run.units.symbols == (*source.units.symbols, "é")
    assert run.units.decode(run.units.encode("a café")) == "a café"
    ours, theirs = (each.model.heads["ctc"].state_dict() for each in (run, source))
    assert all(ours[name][: len(rows)].equal(rows) for name, rows in theirs.items())
    assert "▁the" not in started_on("мы встретили их на вокзале").units.symbols


@pytest.mark.parametrize("layout", ["{}.txt", "ptb.{}.txt", "{}/a.txt"])
def test_a_folders_dev_and_test_texts_stay_out_of_a_language_model(layout):
    names = {layout.format(split): split for split in ("train", "valid", "test")}
    lay_out(Path("text"), names | {"the-test.txt": "a story"})
    normaliser = TextNormaliser(language="en")
    assert sorted(read_sentences([Path("text")], normaliser)) == ["a story", "train"]
    assert list(read_sentences([Path("text")], normaliser, ["dev", "test"])) == ["valid"]
