"""Whatever is done to a file, it is read or it is refused in one line that names it.

For a longer run from a fresh seed: HARKEN_FUZZ=3000 pytest tests/test_fuzz_files.py
"""

import gzip
import io
import shutil
import tarfile
import zipfile
from contextlib import contextmanager

import numpy as np
import openpyxl
import pytest
from fuzzing import ARPA, CORPORA, HOTWORDS, JSON_CORPORA, SUMS, TOKENS, damaged, fuzz, retyped
from hypothesis import event, given
from hypothesis import strategies as st
from media import lay_out, tone, write, write_audio

from harken.audit import audit
from harken.corpora import read_corpus
from harken.errors import HarkenError
from harken.importers.wenet.statistics import read_statistics
from harken.lm import open_lm
from harken.lm.arpa_reader import read_arpa
from harken.lm.packing import write_packed
from harken.manifest import Utterance
from harken.search.hotwords import compile_hotwords
from harken.text.normaliser import VERBATIM, TextNormaliser
from harken.text.units import SPECIAL_SYMBOLS, Units

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SYMBOLS = (*SPECIAL_SYMBOLS, *"\u2581acehopt")
LETTERS = Units(kind="char", symbols=SYMBOLS, normaliser=TextNormaliser(language="en"))


@contextmanager
def read_or_refused(path):
    try:
        yield
        event("read")
    except HarkenError as error:
        event("refused")
        assert str(path) in str(error) and "\n" not in str(error)


def check_corpus(path):
    """The audit opens what was read, and so shows that its times and names can be used."""
    with read_or_refused(path):
        for utterances in audit(read_corpus(path), VERBATIM).kept.values():
            assert all(u.key and u.txt and 0 < u.duration <= 9 for u in utterances)


def sound_corpus(folder, files):
    if not (folder / "a.wav").exists():
        write_audio(folder / "a.wav", [tone(8000, 9)] * 2, 8000)
    return lay_out(folder, files)


@pytest.mark.parametrize("kind", CORPORA)
def test_each_corpus_is_sound_before_it_is_damaged(tmp_path, kind):
    splits = read_corpus(sound_corpus(tmp_path, CORPORA[kind]))
    assert any(u.txt for utterances in splits.values() for u in utterances)


@pytest.mark.parametrize("kind", CORPORA)
@fuzz
@given(data=st.data())
def test_a_damaged_corpus(tmp_path, kind, data):
    name, text = data.draw(st.sampled_from(list(CORPORA[kind].items())))
    sound_corpus(tmp_path, CORPORA[kind])
    (tmp_path / name).write_bytes(data.draw(damaged(text.encode())))
    check_corpus(tmp_path)


@pytest.mark.parametrize("kind", JSON_CORPORA)
@fuzz
@given(data=st.data())
def test_a_field_of_any_type(tmp_path, kind, data):
    name, text = data.draw(st.sampled_from(list(JSON_CORPORA[kind].items())))
    check_corpus(sound_corpus(tmp_path, JSON_CORPORA[kind] | {name: data.draw(retyped(text))}))


def test_a_value_that_a_refusal_quotes_stays_on_its_line(tmp_path):
    text = CORPORA["cuts"]["cuts.jsonl"].replace("MonoCut", r"Odd\n\u001bCut")
    with pytest.raises(HarkenError, match=r"line 1: a Odd \\x1bCut is not supported"):
        read_corpus(write(tmp_path / "cuts.jsonl", text))


@fuzz
@given(damaged(gzip.compress(CORPORA["manifest"]["m.jsonl"].encode(), mtime=0)))
def test_a_damaged_gzip_file(tmp_path, data):
    (tmp_path / "m.jsonl.gz").write_bytes(data)
    check_corpus(tmp_path)


@fuzz
@given(data=st.data())
def test_a_damaged_workbook(tmp_path, data):
    if not (whole := tmp_path / ".whole").exists():
        book = openpyxl.Workbook()
        for row in [["file", "text", "start", "end"], ["a.wav", "yes", 1.5, "=1+2"]]:
            book.active.append(row)
        book.save(whole)
    name = data.draw(st.sampled_from(["xl/worksheets/sheet1.xml", "xl/workbook.xml"]))
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as new:
        for member in old.namelist():
            content = old.read(member)
            new.writestr(member, data.draw(damaged(content)) if member == name else content)
    check_corpus(tmp_path)


@fuzz
@given(data=st.data())
def test_a_damaged_shard(tmp_path, data):
    members = {"\u8bed.txt": b"yes", "\u8bed.wav": b"RIFF", "\u8bed.json": b'{"speaker": "ann"}'}
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    whole = file.getvalue()
    start = 512 * data.draw(st.integers(0, 11))
    block = data.draw(damaged(whole[start : start + 512].rstrip(b"\0")))[:512].ljust(512, b"\0")
    (tmp_path / "a.tar").write_bytes(whole[:start] + block + whole[start + 512 :])
    check_corpus(tmp_path / "a.tar")


def test_a_shard_whose_pax_header_has_a_huge_length(tmp_path):
    with tarfile.open(tar := tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("\u8bed.txt"))
    whole = tar.read_bytes()
    tar.write_bytes(whole[:512] + b"9" * 30 + whole[512:994] + whole[1024:])
    with pytest.raises(HarkenError, match=r"a\.tar: not a whole tar file"):
        read_corpus(tar)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("wav", "pcm_f32le"), ("flac", "flac"), ("mp3", "mp3"), ("m4a", "aac"), ("webm", "libopus")],
)
@fuzz
@given(data=st.data())
def test_damaged_audio(tmp_path, suffix, codec, data):
    if not (whole := tmp_path / f"whole.{suffix}").exists():
        write_audio(whole, tone(8000), 8000, codec)
    shutil.copyfile(whole, wav := tmp_path / f"a.{suffix}")
    size = wav.stat().st_size
    with wav.open("r+b") as file:
        for _ in range(data.draw(st.integers(1, 4))):  # Headers are at either end.
            file.seek(data.draw(st.integers(-700, 120) | st.integers(0, size)) % size)
            file.write(data.draw(st.binary(min_size=1, max_size=4)))
    parts = [Utterance("whole", wav, "a"), Utterance("part", wav, "a", 0.6, 0.9)]
    for part in parts:
        with read_or_refused(wav):
            assert np.isfinite(part.clip.read(8000)).all()
    result = audit({"all": parts}, VERBATIM)
    assert all(str(wav) in f.detail for f in result.findings if f.kind == "unreadable")


def check_scores(path):
    scores = open_lm(path, LETTERS).word_scores([["the", "cat", "cat", "new"], []])
    assert len(scores) == 6 and np.isfinite(scores).all()


@fuzz
@given(damaged(ARPA.encode()))
def test_a_damaged_arpa_file(tmp_path, data):
    (arpa := tmp_path / "m.arpa").write_bytes(data)
    with read_or_refused(tmp_path):
        write_packed(tmp_path / "m.lm", read_arpa(arpa, LETTERS.normaliser))
        check_scores(tmp_path / "m.lm")


@fuzz
@given(data=st.data())
def test_a_damaged_packed_ngram(tmp_path, monkeypatch, data):
    monkeypatch.setattr("harken.lm.cache.user_cache_path", lambda *_, **__: tmp_path / "cache")
    if not (whole := tmp_path / "whole.lm").exists():
        write_packed(whole, read_arpa(write(tmp_path / "m.arpa", ARPA)))
    head, blocks = whole.read_bytes()[:511].rstrip(), whole.read_bytes()[511:]
    head, blocks = data.draw(
        st.tuples(damaged(head), st.just(blocks)) | st.tuples(st.just(head), damaged(blocks))
    )
    (path := tmp_path / "m.lm").unlink(missing_ok=True)
    path.write_bytes(head.ljust(511) + blocks)
    with read_or_refused(path):
        check_scores(path)


@fuzz
@given(damaged(HOTWORDS.encode()))
def test_damaged_hotwords(tmp_path, data):
    (path := tmp_path / "h.txt").write_bytes(data)
    with read_or_refused(path):
        assert np.isfinite(compile_hotwords(path, LETTERS).nodes["reward"]).all()


@fuzz
@given(st.one_of(*(damaged(text.encode()) for text in SUMS), retyped(SUMS[0]).map(str.encode)))
def test_damaged_feature_statistics(tmp_path, data):
    (path := tmp_path / "global_cmvn").write_bytes(data)
    with read_or_refused(path):
        mean, deviation = read_statistics(path, 2)
        assert mean.shape == (2,) and mean.isfinite().all() and deviation.isfinite().all()


@pytest.mark.parametrize(
    "text",
    [
        SUMS[0].replace("10}", "0}"),
        SUMS[1].replace("90", "nan"),
        '{"mean_stat": [30], "var_stat": [20, 130, 90], "frame_num": 10}',
    ],
)
def test_sums_that_give_no_mean_are_refused(tmp_path, text):
    with pytest.raises(HarkenError, match="global_cmvn: it"):
        read_statistics(write(tmp_path / "global_cmvn", text), 2)


PIECES = [*TOKENS, *"$%\u00bd\u00b0\u5e74\u7b2c", "12", "1,000", "3:05", "May ", "st", "km", "&#"]


@pytest.mark.parametrize("language", ["en", "zh", "tr"])
@fuzz
@given(st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=8).map("".join))
def test_any_text_is_normalised_to_plain_words(language, text):
    line = TextNormaliser(language=language)(text)
    assert line == " ".join(line.split())
    assert language == "tr" or not set(line) & set("0123456789")
