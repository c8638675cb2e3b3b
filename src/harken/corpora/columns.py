"""What the columns of a table mean, by their usual names."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from harken.errors import HarkenError

# Without case, spaces and punctuation. Where a table has two for one role, the earlier is taken.
NAMES = {
    "wav": "wav audiofilepath audiopath wavpath filepath path filename audiofilename wavfilename "
    "audiofile wavfile audio file recording clip media "
    "音频路径 音频文件 文件路径 文件名 音频 文件 路径",
    "txt": "txt text transcript transcription sentence normalizedtext normalisedtext "
    "normalizedtranscription rawtext transcripttext wrd words caption subtitle content utterance "
    "reference label 文本 转写 转写文本 标注 内容",
    "key": "key id uttid utteranceid segmentid utt clipid audioid fileid 编号",
    "speaker": "speaker speakerid spk spkid speakername clientid talker role 说话人 角色",
    "start": "start starttime begin begintime segmentstart onset from offset "
    "开始 开始时间 起始时间",
    "end": "end endtime stop stoptime segmentend finish to 结束 结束时间",
    "duration": "duration dur length 时长",
    "channel": "channel chan channelid side 声道",
    "split": "split partition subset set",
}
RANKS = {
    name: (role, rank) for role, names in NAMES.items() for rank, name in enumerate(names.split())
}
TIMES = ("start", "end", "duration")
UNIT = re.compile(
    r"(.+?)(?:in)?(?:(?P<ms>ms|msec|millis|milliseconds|毫秒)|s|secs?|seconds|秒|h*m+s+m*s?)"
)


class Column(NamedTuple):
    place: int
    in_ms: bool = False


def find_columns(header: Sequence[str]) -> dict[str, Column]:
    """The column for each role, or nothing unless the row names a transcript and its audio."""
    found: dict[str, list[tuple[int, Column]]] = {}
    names = [re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", cell)).lower() for cell in header]
    for place, name in enumerate(names):
        in_ms = False
        if name not in RANKS and len(name) < 40 and (unit := UNIT.fullmatch(name)):
            # "begins" is "begin" in seconds, not "beg" in seconds.
            base = unit[1] if unit[1] in RANKS else f"{unit[1]}in"
            if base in RANKS and (RANKS[base][0] in TIMES or name == f"{base}s"):
                name, in_ms = base, bool(unit["ms"])
        if name == "offset" and any(other.startswith("onset") for other in names):
            name = "end"
        if name in RANKS:
            role, rank = RANKS[name]
            found.setdefault(role, []).append((rank, Column(place, in_ms)))
    if "txt" not in found or not {"wav", "key"} & found.keys():
        return {}
    columns = {}
    for role, choices in found.items():
        (_, columns[role]), *others = sorted(choices)
        if others and names[others[0][1].place] == names[columns[role].place]:
            raise HarkenError(f"two columns are named '{header[columns[role].place]}'; rename one")
    return columns
