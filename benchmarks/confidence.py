"""How well a CTC model's word confidence tells right words from wrong ones."""

import numpy as np
from posteriors import Replay, arguments_for
from rapidfuzz.distance import Levenshtein

from harken.runtime.words import words_of

CASES = {
    "ctc-greedy": {"method": "ctc-greedy", "lm": "none"},
    "ctc-beam": {"lm": "none"},
    "ctc-beam with the n-gram": {},
}


def judged_words(replay: Replay, search) -> tuple[np.ndarray, np.ndarray]:
    """Each word's confidence, and whether it is right."""
    confidences, right = [], []
    for text, best in zip(replay.texts, replay.decode(search), strict=True):
        words = words_of(best.tokens, replay.units, replay.frame_seconds, np.inf)
        edits = Levenshtein.editops([word.word for word in words], text.split())
        wrong = {place for kind, place, _ in edits if kind != "insert"}
        confidences += [word.confidence for word in words]
        right += [place not in wrong for place in range(len(words))]
    return np.array(confidences), np.array(right)


def area_under_roc(confidences: np.ndarray, right: np.ndarray) -> float:
    """The chance that a right word is rated above a wrong one. A tie counts half."""
    wrong = np.sort(confidences[~right])
    below = [np.searchsorted(wrong, confidences[right], side) for side in ("left", "right")]
    return np.mean(below) / len(wrong)


def main() -> None:
    replay = Replay(arguments_for(__doc__).parse_args())
    print("| search | area under the ROC curve | right below 0.5 | 0.5 to 0.9 | above 0.9 |")
    print("| --- | --- | --- | --- | --- |")
    for name, changes in CASES.items():
        confidences, right = judged_words(replay, replay.search(**changes))
        bands = [right[np.digitize(confidences, [0.5, 0.9]) == band] for band in range(3)]
        shares = " | ".join(f"{band.mean():.0%} of {len(band)}" for band in bands)
        print(f"| {name} | {area_under_roc(confidences, right):.3f} | {shares} |")


if __name__ == "__main__":
    main()
