"""Sound files of each kind that is read, and strategies that damage them."""

import json
import os
import re

from arpa_reference import format_arpa
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from media import json_lines

# HARKEN_FUZZ=3000 tries so many cases of each test, from a fresh seed.
fuzz = settings(
    max_examples=int(os.environ.get("HARKEN_FUZZ", 25)),
    derandomize="HARKEN_FUZZ" not in os.environ,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

TOKENS = [
    *"\n\r\t ,;:|\"'\\/.-=#<>&{}[]()0\0\v\x85\u2028\ufeff\u00b2\u0663\u8bed",
    *(
        "",
        "-1",
        "1e308",
        "1e999",
        "nan",
        "-inf",
        "null",
        "9" * 30,
        "9" * 5000,
        "-->",
        "<s>",
        "<unk>",
    ),
]
JUNK = st.sampled_from([token.encode() for token in TOKENS]) | st.binary(max_size=3)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(TOKENS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)


@st.composite
def damaged(draw, data):
    """Bytes, words or lines are replaced, lost or moved."""
    for _ in range(draw(st.integers(1, 3))):
        pieces = re.findall(draw(st.sampled_from([rb"(?s).", rb"[\w.]+|\W", rb".+\n?|\n"])), data)
        place = draw(st.integers(0, len(pieces)))
        count = draw(st.sampled_from([0, 1, 1, 1, 1, 1, 2, 8, len(pieces)]))
        pieces[place : place + count] = [draw(JUNK | st.sampled_from(pieces or [b""]))]
        data = b"".join(pieces)
    return data


@st.composite
def retyped(draw, text):
    """JSON Lines, of which one value at any depth is lost, replaced or given a second name."""
    records = [json.loads(line) for line in text.splitlines()]
    parent = draw(st.sampled_from(records))
    while True:
        key = draw(
            st.sampled_from(list(parent if isinstance(parent, dict) else range(len(parent))))
        )
        if not (parent[key] and isinstance(parent[key], dict | list) and draw(st.integers(0, 3))):
            break
        parent = parent[key]
    value = draw(JSON)
    match draw(st.sampled_from(["replaced", "replaced", "lost", "named twice"])):
        case "lost":
            del parent[key]
        case "named twice" if isinstance(key, str):
            parent[key.upper()] = value
        case _:
            parent[key] = value
    return json_lines(*records)


RECORDING = {"id": "r", "sampling_rate": 8000, "duration": 9, "transforms": [{"name": "Resample"}]}
RECORDING["sources"] = [{"type": "file", "channels": [0, 1], "source": "a.wav"}]
SUPERVISION = {"id": "s", "recording_id": "r", "start": 1, "duration": 2, "channel": 1}
SUPERVISION |= {"text": "yes", "speaker": "ann", "custom": {"age": 30}}
CUT = {"id": "c", "type": "MonoCut", "start": 1, "duration": 5, "channel": 0}
LINE = {"key": "a", "wav": "a.wav", "txt": "yes", "start": 1, "end": 2.5, "channel": 0}
NEMO = {"audio_filepath": "a.wav", "text": "yes", "offset": 1, "duration": 2, "speaker_id": 3}
ROW = {"audio": {"path": "a.wav"}, "sentence": "yes", "start": 1, "end": 2, "split": "dev"}

JSON_CORPORA = {
    "manifest": {"m.jsonl": json_lines(LINE, LINE | {"span": [0, 9], "duration": 1, "x": [1]})},
    "nemo": {"m.json": json_lines(NEMO, NEMO | {"offset": 4})},
    "metadata": {"metadata.jsonl": json_lines(ROW, ROW | {"channel": "left"})},
    "cuts": {
        "cuts.jsonl": json_lines(CUT | {"recording": RECORDING, "supervisions": [SUPERVISION]})
    },
    "supervisions": {
        "recordings.jsonl": json_lines(RECORDING),
        "supervisions.jsonl": json_lines(SUPERVISION, SUPERVISION | {"id": "t", "channel": [0, 1]}),
    },
}
CORPORA = JSON_CORPORA | {
    "csv": {
        "list.csv": "Calls\nfile;text;start;end_ms;side;split\n"
        'a.wav;"yes; ""no""";1,5;2500;L;dev\na;go;0:03;4.000;R;train\n'
    },
    "ljspeech": {"metadata.csv": "a|1 go|one go\nb|no|no\n"},
    "common voice": {"dev.tsv": 'client_id\tpath\tsentence\tage\nx\ta.wav\t"Yes" no\t\n'},
    "kaldi": {
        "wav.scp": "r sox -r 8k a.wav -t wav - remix 1 trim 1 =8 |\n"
        "q ffmpeg -ss 0:01 -i 'a.wav' -af \"pan=mono|c0=c1\" -f wav - |\np a.wav\n",
        "segments": "a r 0.5 2\nb q 1 -1\nc p 0 1 A\n",
        "text": "a yes\nb no go\nc\n",
        "utt2spk": "a ann\nb b\n",
        "reco2file_and_channel": "p call A\n",
    },
    "srt": {
        "a.srt": "1\n00:00:01,000 --> 00:00:02,500\n<i>yes</i> &amp;\n{\\an8}no\n\n"
        "2\n00:00:03,000 --> 00:00:04,000\n42\n"
    },
    "vtt": {
        "a.vtt": "WEBVTT\n\nNOTE x\n\nfirst\n00:01.000 --> 00:02.000 line:0\n<v Ann>yes&#33;\n\n"
        "00:00:03.000 --> 00:00:04.000\nno<00:00:03.500><c> go</c>\n"
    },
    "labels": {"a.txt": "1.000000\t2.500000\tyes\n\\\t1\t2\n3,000000\t4,000000\tno\n"},
    "stamps": {"a.txt": "Ann Lee  0:03\nyes\n(00:00:07.5) no\n1:10 - 1:12 go\n"},
    "librispeech": {"1-2.trans.txt": "a YES\nb NO\n"},
    "an4": {
        "etc/an4_train.fileids": "x/ann/a\n",
        "etc/an4_train.transcription": "<s> YES </s> (a)\n",
    },
}
ARPA = format_arpa(
    {("<unk>",): (-2, 0), ("<s>",): (-99, -0.5), ("</s>",): (-0.8, 0), ("the",): (-0.6, -0.3)}
    | {("cat",): (-0.9, 0.2), ("<s>", "the"): (-0.2, -0.1), ("the", "cat"): (-0.4, 0)}
    | {("cat", "</s>"): (-0.1, 0), ("<s>", "the", "cat"): (-0.05, 0)}
)
HOTWORDS = '# names\nphrase,weight\n"the cat",2.5\n- a cap :-1\ncat\t1e1\ntea; coat\t3\n'
SUMS = [
    '{"mean_stat": [30, 20.5], "var_stat": [130, 90], "frame_num": 10}',
    " [\n 30 20.5 10\n 1.3e+02 90 0 ]\n",
]
