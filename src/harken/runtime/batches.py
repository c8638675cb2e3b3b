"""Which pieces go through the encoder together."""

from collections.abc import Iterable, Iterator

from harken.runtime.encoding import Context
from harken.runtime.pieces import Piece

# Larger batches fall out of the CPU's cache and gain nothing.
BATCH_FRAMES = 1024
# Rows that are shorter than this share of a batch's longest start another batch.
SIMILAR_LENGTH = 0.7
# Whisper pads every row to 30 s, however short it is.
PADDED_ROWS = 4


def batches(pieces: Iterable[Piece], padded: bool) -> list[tuple[Context, list[Piece]]]:
    """Of the pieces that have a chunk ready."""
    ready: dict[Context, list[Piece]] = {}
    for piece in pieces:
        if context := piece.next_context():
            ready.setdefault(context, []).append(piece)
    split = _padded if padded else _alike
    return [(context, batch) for context, group in ready.items() for batch in split(group, context)]


def _padded(pieces: list[Piece], context: Context) -> Iterator[list[Piece]]:
    pieces = sorted(pieces, key=lambda piece: piece.input.frames)  # Their texts end together.
    return (pieces[first : first + PADDED_ROWS] for first in range(0, len(pieces), PADDED_ROWS))


def _alike(pieces: list[Piece], context: Context) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    longest = 0
    sized = [(min(piece.input.frames, context.chunk), piece) for piece in pieces]
    for frames, piece in sorted(sized, key=lambda pair: -pair[0]):
        # Padding a short last chunk is cheaper than a call of its own.
        unlike = frames < SIMILAR_LENGTH * longest and longest - frames > 16
        if batch and (unlike or (len(batch) + 1) * longest > BATCH_FRAMES):
            yield batch
            batch = []
        longest = longest if batch else frames
        batch.append(piece)
    yield batch
