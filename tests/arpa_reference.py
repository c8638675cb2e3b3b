"""Back-off scoring and modified Kneser-Ney, written plainly from their definitions."""

import math
import random
from collections import Counter, defaultdict


def parse_arpa(text):
    """Each n-gram's log10 probability and back-off weight."""
    table, order = {}, 0
    for line in text.splitlines():
        if line.startswith("\\"):
            order = int(line[1]) if line[1].isdigit() else 0
        elif order and (fields := line.split()):
            table[tuple(fields[1 : order + 1])] = float(fields[0]), float([*fields, 0][order + 1])
    return table


def format_arpa(table):
    orders = range(1, max(map(len, table)) + 1)
    lines = ["\\data\\", *(f"ngram {n}={sum(len(gram) == n for gram in table)}" for n in orders)]
    for n in orders:
        lines += ["", f"\\{n}-grams:"]
        for gram, (log_prob, backoff) in table.items():
            if len(gram) == n:
                lines.append(f"{log_prob}\t{' '.join(gram)}" + (f"\t{backoff}" if backoff else ""))
    return "\n".join([*lines, "", "\\end\\", ""])


def backed_off(table, history, word):
    if (*history, word) in table:
        return table[*history, word][0]
    return table.get(history, (0, 0))[1] + backed_off(table, history[1:], word)


def sentence_scores(table, sentence):
    """In natural logarithms, with the sentence's end."""
    words = ["<s>", *(word if (word,) in table else "<unk>" for word in sentence), "</s>"]
    places = range(1, len(words))
    return [math.log(10) * backed_off(table, tuple(words[:n]), words[n]) for n in places]


def kneser_ney(sentences, order):
    """A function from a history and a word to its probability."""
    raw = Counter()
    for sentence in sentences:
        words = ("<s>", *sentence, "</s>")
        for end in range(2, len(words) + 1):
            raw.update(words[start:end] for start in range(max(end - order, 0), end))
    before = Counter(gram[1:] for gram in raw)
    counts = {g: n if len(g) == order or g[0] == "<s>" else before[g] for g, n in raw.items()}
    following = defaultdict(dict)
    for gram, count in counts.items():
        following[gram[:-1]][gram[-1]] = count
    discounts = {}
    for size in range(order):
        n = Counter(count for gram, count in counts.items() if len(gram) == size + 1)
        y = n[1] / (n[1] + 2 * n[2])
        discounts[size] = [0, *(k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3))]

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / (len(following[()]) + 1)
        if not (seen := following.get(history)):
            return lower
        taken = {w: discounts[len(history)][min(count, 3)] for w, count in seen.items()}
        own = seen.get(word, 0) - taken.get(word, 0)
        return (own + sum(taken.values()) * lower) / sum(seen.values())

    return probability


def made_up_sentences(count, seed=0):
    """Words with Zipf's frequencies, each of which favours some followers."""
    generator = random.Random(seed)
    words = [a + b + c for a in "bdfghklmnprst" for b in "aeiou" for c in "bdfgklmnprst"]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    draws = iter(generator.choices(range(len(words)), weights, k=12 * count))
    sentences = []
    for _ in range(count):
        sentence = [next(draws)]
        for _ in range(generator.randrange(11)):
            habit = (sentence[-1] * 7 + generator.randrange(3)) % 90
            sentence.append(habit if generator.random() < 0.5 else next(draws))
        sentences.append([words[index] for index in sentence])
    return sentences
