"""How often `evaluate`'s interval covers the true rate, and its paired test finds a difference.

The test sets are simulated. Speakers and utterances differ in difficulty, and each model suits some
speakers better than others, so that errors come in clusters as they do in real speech.
"""

import argparse

import numpy as np

from harken.evaluation.uncertainty import Groups, bootstrap_interval, paired_test, single_utterances

RATE = 0.12
SPEAKER_SPREAD, UTTERANCE_SPREAD, MODEL_SPREAD = 0.35, 0.5, 0.1


def simulate(random, speakers: int, each: int, gain: float):
    """Each utterance's speaker and length, and the errors of two models."""

    def factors(spread: float, count: int):
        return random.lognormal(-(spread**2) / 2, spread, count)

    ids = np.repeat(np.arange(speakers), random.integers(each // 2, 3 * each // 2, speakers))
    words = random.integers(3, 40, len(ids))
    expected = RATE * words * factors(SPEAKER_SPREAD, speakers)[ids]
    expected *= factors(UTTERANCE_SPREAD, len(ids))
    errors = [
        random.poisson(share * expected * factors(MODEL_SPREAD, speakers)[ids])
        for share in (1, 1 - gain)
    ]
    return ids, words, errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=1000)
    sets, random = parser.parse_args().sets, np.random.default_rng(0)
    print(
        "| speakers | resampled | interval covers, % | false positives, % | finds a 15% gain, % |"
    )
    print("| --- " * 5 + "|")
    for speakers, each in (8, 60), (40, 12):
        hits = np.zeros((2, 3))
        for _ in range(sets):
            for column, gain in (1, 0.0), (2, 0.15):
                ids, words, errors = simulate(random, speakers, each, gain)
                for row, groups in enumerate([Groups("", ids), single_utterances(len(ids))]):
                    hits[row, column] += paired_test(*errors, words, groups).significant
                    if not gain:
                        low, high = bootstrap_interval(errors[0], words, groups)
                        hits[row, 0] += low <= 100 * RATE <= high
        for name, shares in zip(("speakers", "utterances"), 100 * hits / sets, strict=True):
            print(f"| {speakers} | {name} | {' | '.join(f'{share:.1f}' for share in shares)} |")


if __name__ == "__main__":
    main()
