import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import lay_out, values, write

from harken.corpora import read_corpus
from harken.corpora.subtitles import read_subtitles
from harken.errors import HarkenError

SRT = """1
00:00:01,000 --> 00:00:02,500 X1:10 X2:20
{\\an8}<i>Hello</i>
<font color="red">there</font> <unk>

2
01:00:03,000 --> 01:00:04,000
42

3
01:00:05,000 --> 01:00:06,000
R&D <script>
"""
VTT = """WEBVTT - a talk
Kind: captions

STYLE
::cue { color: red }

intro
00:01.000 --> 00:02.500 align:start
<v.loud Mary Ann>Fish &amp; <c.x>chips</c> &lt;b&gt;</v>

NOTE this is
not said

00:00:03.000 --> 00:00:04.000
<v Bo>Yes <v Al>no

last one
00:05.000 --> 00:06.000
NOTE the time
"""
SCROLLING = """WEBVTT

00:00:00.000 --> 00:00:02.000
\x20
one<00:00:01.000><c> two</c>

00:00:02.000 --> 00:00:02.010
one two
\x20

00:00:02.010 --> 00:00:04.000
one two
three<00:00:03.000><c> four</c>
"""


def cues(tmp_path, name, text):
    return read_subtitles(write(tmp_path / name, text), "utf-8")


@pytest.mark.parametrize(
    "saved",
    [
        SRT,
        "\ufeff\r\n" + SRT.replace("\n", "\r\n"),
        SRT.replace("\n", "\r\r\n"),
        SRT.replace("\n\n", "\n"),
        SRT.replace(",", ".").replace(" --> ", "-->").replace("\n", " \n"),
    ],
)
def test_subrip_however_it_is_saved(tmp_path, saved):
    assert cues(tmp_path, "a.srt", saved) == [
        (1, 2.5, "Hello there <unk>", None),
        (3603, 3604, "42", None),
        (3605, 3606, "R&D <script>", None),
    ]


def test_webvtt_has_voices_notes_and_entities(tmp_path):
    assert cues(tmp_path, "a.vtt", VTT) == [
        (1, 2.5, "Fish & chips <b>", "Mary Ann"),
        (3, 4, "Yes no", None),
        (5, 6, "NOTE the time", None),
    ]


def test_scrolling_captions_give_each_line_once(tmp_path):
    assert [cue.text for cue in cues(tmp_path, "a.vtt", SCROLLING)] == ["one two", "three four"]


def subrip(*timed):
    return "".join(
        f"{number}\n00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n\n"
        for number, (start, end, text) in enumerate(timed, start=1)
    )


@pytest.mark.parametrize(
    ("timed", "spoken"),
    [
        (  # Scrolling captions, converted by FFmpeg.
            [
                (0, 2, "\na"),
                (2, 2.01, "a\n "),
                (2.01, 4, "a\nb"),
                (4, 4.01, "b"),
                (4.01, 6, "b\nc"),
            ],
            [(0, 2, "a"), (2.01, 4, "b"), (4.01, 6, "c")],
        ),
        (  # Each line stays until the one after the next.
            [(0, 4, "a"), (2, 6.001, "b"), (4, 8, "c"), (6, 9, "d"), (20, 22, "e")],
            [(0, 2, "a"), (2, 4, "b"), (4, 6, "c"), (6, 9, "d"), (20, 22, "e")],
        ),
        ([(0, 1, "no"), (1, 2, "no"), (2, 3, "no")], None),
        ([(0, 4, "we talk"), (2, 3, "yes"), (4, 8, "at once"), (7, 9, "we do")], None),
    ],
)
def test_youtubes_subrip_gives_each_line_its_own_speech(tmp_path, timed, spoken):
    assert [cue[:3] for cue in cues(tmp_path, "a.srt", subrip(*timed))] == (spoken or timed)


def test_a_recording_in_two_forms_is_read_once(tmp_path):
    names = "a.mp4 a.wav a.txt b.mp3 b.wav c.mp3 c.wav c.mp3.txt d.gsm"
    corpus = read_corpus(lay_out(tmp_path, dict.fromkeys(names.split(), "go")), unlabelled=True)
    assert [u.wav.name for u in corpus["all"]] == ["a.wav", "b.wav", "c.mp3", "d.gsm"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SRT.replace("03,000 -->", "03,000 ->"), "a.srt, line 7: its times are not like"),
        (SRT.replace("01:00:03", "01:00:63"), "a.srt, line 7: '01:00:63.000' is not a time"),
        ("just words", "a.srt: it has no times"),
    ],
)
def test_broken_times_are_named(tmp_path, text, cause):
    with pytest.raises(HarkenError, match=cause):
        cues(tmp_path, "a.srt", text)


def test_a_number_that_ends_a_cue_is_not_taken_for_the_next_ones_name(tmp_path):
    text = "WEBVTT\n\n1\n00:01.000 --> 00:02.000\nroom\n42\n\n00:03.000 --> 00:04.000\ngo\n"
    assert [cue.text for cue in cues(tmp_path, "a.vtt", text)] == ["room 42", "go"]


@pytest.mark.parametrize("suffix", ["srt", "vtt"])
@given(st.lists(st.sampled_from((SRT + VTT + SCROLLING).split("\n")) | st.text("0:.,-> <&#;")))
def test_any_subtitles_are_read_or_refused_clearly(tmp_path_factory, suffix, lines):
    with contextlib.suppress(HarkenError):
        for cue in cues(tmp_path_factory.getbasetemp(), f"any.{suffix}", "\n".join(lines)):
            assert cue.text and 0 <= cue.start <= cue.end


def test_a_folder_of_recordings(tmp_path, caplog):
    files = {
        **{"Call 1.WAV": "", "call 1.TXT": "\ufeffAgent: hi\r\n\r\nthere \r\n"},
        **{"cafe\u0301.m4a": "", "caf\u00e9.m4a.txt": "un café"},
        **{"会议/talk.mp4": "", "会议/talk.en-GB.srt": SRT, "会议/talk.json": "{\n}"},
        **{"b/talk.mp3": "", "b/talk.vtt": VTT, "b/talk.srt": SRT, "b/talk.txt": "all"},
        **{"audio/far.flac": "", "text/far.txt": "apart", "lone.wav": "", "lost.txt": "gone"},
        **{"README.txt": "about", "._lone.wav": "", "n.csv": "id,label\n1,x", "tags.json": '["a"]'},
    }
    found = {u.key: u for u in read_corpus(lay_out(tmp_path, files))["all"]}
    assert {key: u.txt for key, u in found.items() if "talk" not in key} == {
        "Call 1": "Agent: hi\nthere",
        "cafe\u0301": "un café",
        "far": "apart",
        "lone": "",
        "lost": "",
    }
    assert len(found) == 11
    assert values([found["b-talk-0001"], found["会议-talk-0002"]], "wav start end speaker") == [
        (tmp_path / "b/talk.mp3", 1, 2.5, "Mary Ann"),
        (tmp_path / "会议/talk.mp4", 3603, 3604, None),
    ]
    assert "audio without a transcript: 1 (lone)" in caplog.text
    assert "transcripts without audio: 1 (lost)" in caplog.text
    for one in ("b/talk.mp3", "会议/talk.en-GB.srt"):
        assert len(read_corpus(tmp_path / one)["all"]) == 3


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("Train/x valid test more", {"train": ["Train-x-a", "more-a"], "dev": ["valid-a"]}),
        ("Ann Val", {"all": ["Ann-a", "Val-a"]}),
    ],
)
def test_subfolders_name_splits(tmp_path, folders, expected):
    for folder in folders.split():
        lay_out(tmp_path / folder, {"a.wav": "", "a.txt": "x"})
    (tmp_path / "loop").symlink_to(tmp_path)
    keys = {split: [u.key for u in found] for split, found in read_corpus(tmp_path).items()}
    assert keys.pop("test", ["test-a"]) == ["test-a"]
    assert keys == expected


def test_a_translation_is_not_taken_for_the_transcript(tmp_path):
    with pytest.raises(HarkenError, match=r"a\.de\.srt and a\.en\.srt are in different languages"):
        read_corpus(lay_out(tmp_path, {"a.wav": "", "a.en.srt": SRT, "a.de.srt": SRT}))


TIMED = [("yes", 1, 2.5), ("no", 3, 4)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1\n00:00:01,000 --> 00:00:02,500\nyes\n\n2\n00:00:03,000 --> 00:00:04,000\nno", TIMED),
        ("WEBVTT\n\n00:01.000 --> 00:02.500\nyes\n\nNOTE x\n\n00:03.000 --> 00:04.000\nno", TIMED),
        ("1.000000\t2.500000\tyes\n\\\t80.0\t900.0\n3,000000\t4,000000\tno\n", TIMED),
        ("Speaker 1  0:03\nyes\n\nAnn Lee  1:00:09\nno", [("yes\nno", None, None)]),
        ("Ann (00:03):\nyes\nBob (00:09):\nno", [("yes\nno", None, None)]),
        ("0:00\nyes\n0:04\nno", [("yes\nno", None, None)]),
        ("00:00:01 yes\n00:00:03 - 00:00:04 no", [("yes\nno", None, None)]),
        ("3:30 is fine\n4:15", [("3:30 is fine\n4:15", None, None)]),
    ],
)
def test_a_text_files_times_are_not_taken_for_speech(tmp_path, text, expected):
    found = read_corpus(lay_out(tmp_path, {"a.wav": "", "a.txt": text}))["all"]
    assert values(found, "txt start end") == expected
