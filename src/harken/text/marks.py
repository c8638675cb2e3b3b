"""What a transcript holds that nobody said: notes of sounds, markup and speakers' labels."""

import html
import re
from collections import Counter
from collections.abc import Collection, Sequence

from harken.text.scripts import HAN

# These brackets never hold speech.
BRACKETED = (
    r"\[[^\[\]\n]{0,80}\]|\{[^{}\n]{0,80}\}|\+\+\w{1,30}\+\+"
    r"|(?<!<)</?[^\W\d][^<>\n]{0,80}>"  # But not <<a title>>, or x<5 and y>3.
    r"|\((?:\d?\d:\d\d|0\d?):\d\d(?:[.,]\d+)?\)"  # A time stamp, but not (3:30).
    r"|#(?:NAME\?|N/A|(?:VALUE|REF|NUM|DIV/0|ERROR)!)"  # A spreadsheet's failed formula.
)
# These may, so they go only if all that they hold describes a sound.
ASIDE = r"[(\u3010*]([^()\u3010\u3011*\n]{1,60})[)\u3011*]"
SOUND = (
    r"(?:laugh|chuckl|giggl|cough|sigh|sneez|sniff|breath|gasp|groan|grunt|scream|sob|cry|cries"
    r"|cheer|clap|applau[ds]|paus|beep|ring|whisper|mumbl|inhal|exhal|hum|sing|click|knock|bark)"
    r"(?:e?s?|ter|[bmp]?ing|ed)|music|noises?|silence|static|inaudible|unintelligible|indistinct"
    r"|unclear|crosstalk|cross talk|overlap(?:ping)?|clear(?:s|ing) throat|phonetic|sic|sil|unk"
    r"|笑|咳嗽?|[噪杂雜][音声聲]|音[乐樂]|掌[声聲]|鼓掌|[叹嘆][气氣息]|[静靜]音|沉默|停[顿頓]|[听聽]不清楚?|哭|拍手"
)
AROUND_SOUND = (
    r"audience|crowd|all|both|background|phone|door|dog|loud(?:ly)?|soft(?:ly)?|long|short|and"
    r"|upbeat|dramatic|play(?:s|ing)|continues|chatter|背景|[大苦微众眾声聲]|[\d\s:,.]"
)

ROLES = (
    "agent|customer|caller|client|operator|advis[eo]r|representative|interviewer|interviewee"
    "|moderator|narrator|host|guest|doctor|patient|user|assistant|speaker|spk|participant"
    "|客服|客[户戶]|[顾顧]客|用[户戶]|[坐座]席|主持人|嘉[宾賓]|[记記]者|[医醫]生|患者|旁白"
    "|[说說][话話]人|[发發]言人"
)
ROLE = rf"(?:{ROLES})(?:[ _#-]{{0,2}}\d{{1,3}}|[ _][a-z]|(?<=[{HAN}])[a-z])?"
# A label starts a line or a sentence, and its colon is not that of 3:30 or an address.
NAME = r"(?i:(?:mr|mrs|ms|dr|prof)\. )?[^\W\d_][^\s:,.!?。]{0,19}(?: [^\s:,.!?。(]{1,20}){0,2}"
COLON = r"(?: ?\([^()\n]{1,30}\))? {0,3}:(?!//)(?:(?<!\d:)|(?!\d))"
LINE_START = r"^[ \t>-]{0,8}"
# "He said:" and "Note:" are spoken, however many lines start with them.
SPOKEN_OPENING = (
    r"\b(?:said|says?|asked|note|warning|caution|remember|example|step|tip|question|answer|first"
    r"|second|chapter|subject|reminder)\b|(?:[说說道问問曰是]|注意|提示|例如|比如|如下)$"
)
DIALOGUE_SHARE = 0.3
"""In a dialogue, at least this share of the lines start with a label."""


def without_marks(text: str) -> str:
    if "&" in text:
        text = re.sub(r"&#?\w{1,32};", lambda entity: html.unescape(entity[0]), text)
    if re.search(r"[\[<{+(\u3010*#]", text):
        text = re.sub(ASIDE, _unless_sound, re.sub(BRACKETED, " ", text))
    return text


def without_labels(text: str, labels: Collection[str]) -> str:
    """Removes the usual roles, such as `Agent:`, and these labels, which are case-folded."""
    if ":" not in text:
        return text

    def unless_label(match: re.Match[str]) -> str:
        name = match[1].casefold()
        return " " if name in labels or re.fullmatch(ROLE, name) else match[0]

    text = re.sub(
        rf"(?m)(?:{LINE_START}|(?<=[.!?。])[ >-]{{0,8}})({NAME}){COLON}", unless_label, text
    )
    # Turns that were joined without punctuation, but not "I told the agent: no".
    return re.sub(rf"(?<=\s)(?<!\b[Tt]he )(?![a-z])(?i:{ROLE}){COLON}", " ", text)


def learn_labels(texts: Sequence[str]) -> tuple[str, ...]:
    """Names that start several lines of a dialogue, or stand in capitals as in subtitles."""
    names: Counter[str] = Counter()
    capitals: Counter[str] = Counter()
    lines = [line for text in texts for line in text.splitlines() if line.strip()]
    for line in lines:
        if ":" in line and (match := re.match(f"{LINE_START}({NAME}){COLON}", without_marks(line))):
            name = match[1]
            is_phrase = " " in name and any(word.islower() for word in name.split())
            if not is_phrase and not re.search(SPOKEN_OPENING, name.casefold()):
                names[name.casefold()] += 1
                capitals[name.casefold()] += name.isupper() and not line.isupper()
    repeated = {name: count for name, count in names.items() if count > 1}
    is_dialogue = sum(repeated.values()) >= DIALOGUE_SHARE * len(lines)
    return tuple(sorted(name for name in repeated if is_dialogue or capitals[name] > 2))


def _unless_sound(aside: re.Match[str]) -> str:
    words = aside[1].lower()
    around = f"(?:{AROUND_SOUND})*"
    return " " if re.fullmatch(f"{around}(?:(?:{SOUND}){around})+", words) else aside[0]
