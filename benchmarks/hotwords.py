"""What the n-gram and hotwords do to a CTC model's errors.

The hotwords are the words of the transcripts that the n-gram finds least likely, so first those
that it lacks. An inserted hotword counts as an error on the hotwords.
"""

import random

from posteriors import Replay, arguments_for
from rapidfuzz.distance import Levenshtein


def rarest_words(replay: Replay, count: int) -> list[str]:
    vocabulary = replay.ngram().vocabulary
    words = sorted({word for text in replay.texts for word in text.split()})
    random.Random(0).shuffle(words)
    ids = {word: vocabulary.find(word) for word in words}
    return sorted(words, key=lambda w: vocabulary.log_probs[ids[w]] if ids[w] >= 0 else -99)[:count]


def distractors(replay: Replay, count: int) -> list[str]:
    """Words of the n-gram that are never spoken."""
    spoken = {word for text in replay.texts for word in text.split()}
    words = [w for w in replay.ngram().vocabulary if w.isalpha() and len(w) > 4 and w not in spoken]
    return random.Random(0).sample([w for w in words if w.isascii()], count)


def errors(texts: list[str], heard: list[str], hotwords: set[str]) -> list[int]:
    """Errors on the hotwords and their number, then the same for the other words."""
    counts = [0, 0, 0, 0]
    for expected, found in zip(map(str.split, texts), map(str.split, heard), strict=True):
        for word in expected:
            counts[1 if word in hotwords else 3] += 1
        for kind, source, target in Levenshtein.editops(expected, found):
            word = found[target] if kind == "insert" else expected[source]
            counts[0 if word in hotwords else 2] += 1
    return counts


def main() -> None:
    parser = arguments_for(__doc__)
    parser.add_argument("--count", type=int, default=100, help="of hotwords")
    arguments = parser.parse_args()
    replay = Replay(arguments)
    rare = rarest_words(replay, arguments.count)
    lists = {"none": (), f"{len(rare)} rare words": rare}
    lists["those and 900 unspoken ones"] = rare + distractors(replay, 900)
    print("| n-gram | hotwords | WER | errors on the rare words | WER of the rest |")
    print("| --- | --- | --- | --- | --- |")
    for label, changes in {"no": {"lm": "none"}, "yes": {}}.items():
        for name, hotwords in lists.items():
            heard = replay.transcribe(replay.search(hotwords=hotwords, **changes))
            wrong, count, others_wrong, others = errors(replay.texts, heard, set(rare))
            print(
                f"| {label} | {name} | {100 * (wrong + others_wrong) / (count + others):.2f} "
                f"| {wrong} of {count} | {100 * others_wrong / others:.2f} |"
            )


if __name__ == "__main__":
    main()
