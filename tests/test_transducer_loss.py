"""The transducer loss against references, with the portable kernels and with Triton's."""

import itertools
import math
from dataclasses import dataclass, replace

import pytest
import torch
from torch import Tensor, nn

from harken.losses.transducer import joiner, kernels, loss, transducer_loss

# The interpreter's NumPy remarks on the junk in padding.
pytestmark = pytest.mark.filterwarnings("ignore:All-NaN slice")


@dataclass
class Case:
    frames: Tensor
    predictions: Tensor
    output: nn.Linear
    targets: Tensor
    frame_lengths: Tensor
    target_lengths: Tensor
    blank: int

    def loss(self, **options):
        return transducer_loss(**vars(self), **options)

    def gradients(self, losses):
        upstream = torch.linspace(1.5, -0.75, len(losses)).to(losses)
        leaves = [self.frames, self.predictions, *self.output.parameters()]
        return torch.autograd.grad(losses, leaves, upstream)

    def arcs(self, b, delay_penalty):
        """Blank (T, U + 1) and label (T, U) scores of one utterance, from all its logits."""
        frame_count, label_count = int(self.frame_lengths[b]), int(self.target_lengths[b])
        sums = self.frames[b, :frame_count, None] + self.predictions[b, : label_count + 1]
        log_probs = self.output(sums.tanh()).double().log_softmax(2).cpu()
        label = log_probs[:, range(label_count), self.targets[b, :label_count].long().cpu()]
        earliness = (frame_count - 1) / 2 - torch.arange(frame_count).double()
        return log_probs[:, :, self.blank], label + delay_penalty * earliness[:, None]


def make_case(lengths, *, width=6, units=7, blank=0, bias=True, device="cpu", dtype=torch.float32):
    """A batch of (frame count, label count) utterances whose padding is junk."""
    torch.manual_seed(len(lengths) + width + units)
    frame_lengths, target_lengths = torch.tensor(lengths).T
    frames = torch.randn(len(lengths), frame_lengths.max(), width)
    predictions = torch.randn(len(lengths), target_lengths.max() + 1, width)
    targets = (torch.randint(1, units, (len(lengths), target_lengths.max())) + blank) % units
    for b, (frame_count, label_count) in enumerate(lengths):
        frames[b, frame_count:] = predictions[b, label_count + 1 :] = torch.nan
        targets[b, label_count:] = -1
    output = nn.Linear(width, units, bias)
    nn.init.normal_(output.weight, std=2 / width**0.5)
    frames, predictions = (x.to(device, dtype).requires_grad_() for x in (frames, predictions))
    output.to(device, dtype)
    return Case(frames, predictions, output, targets, frame_lengths, target_lengths, blank)


def random_case(seed, device):
    torch.manual_seed(seed)

    def draw(least, most):
        return int(torch.randint(least, most + 1, ()))

    lengths = [(draw(1, 9), draw(0, 7)) for _ in range(draw(1, 3))]
    width, units = draw(1, 20), draw(2, 40)
    blank = draw(0, units - 1)
    return make_case(
        lengths, width=width, units=units, blank=blank, bias=seed % 3 > 0, device=device
    )


def brute_force(case, delay_penalty=0.0, allowed=None):
    """Lists every alignment, as the frame of each label; `allowed` masks (B, T, U + 1) nodes."""
    losses = []
    for b in range(len(case.frames)):
        blank, label = case.arcs(b, delay_penalty)
        frames, labels = range(label.shape[0]), range(label.shape[1])
        paths = []
        for times in itertools.combinations_with_replacement(frames, len(labels)):
            blank_at = frames, [sum(time <= t for time in times) for t in frames]
            label_at = list(times), labels
            if allowed is None or (allowed[b][blank_at].all() and allowed[b][label_at].all()):
                paths.append(blank[blank_at].sum() + label[label_at].sum())
        losses.append(-torch.stack(paths).logsumexp(0))
    return torch.stack(losses)


def plain_recursion(case, delay_penalty=0.0):
    losses = []
    for b in range(len(case.frames)):
        blank, label = case.arcs(b, delay_penalty)
        entering = torch.tensor([0.0] + [-1e30] * label.shape[1])
        for t in range(len(blank)):
            climb = torch.cat([label.new_zeros(1), label[t].cumsum(0)])
            entering = (entering - climb).logcumsumexp(0) + climb + blank[t]
        losses.append(-entering[-1])
    return torch.stack(losses)


def assert_agree(case, actual, expected, tolerance=3e-5):
    pairs = zip(
        [actual, *case.gradients(actual)], [expected, *case.gradients(expected)], strict=True
    )
    for ours, theirs in pairs:
        margin = tolerance * max(1.0, theirs.abs().max().item())
        torch.testing.assert_close(ours.cpu().double(), theirs.cpu().double(), rtol=0, atol=margin)


@pytest.fixture(params=["portable", "triton"])
def device(request, monkeypatch):
    """Selects a set of kernels, and gives a device on which they run."""
    if request.param == "portable":
        return "cpu"
    pytest.importorskip("triton", reason="Triton is not installed")
    if torch.cuda.is_available():
        return "cuda"
    monkeypatch.setattr(kernels, "choose", lambda *_: kernels.triton_kernels())
    return "cpu"


@pytest.fixture
def bands(monkeypatch):
    """The masks that the first pass chooses."""
    chosen, choose_band = [], loss.choose_band

    def record(*arguments):
        chosen.append(choose_band(*arguments))
        return chosen[-1]

    monkeypatch.setattr(loss, "choose_band", record)
    return chosen


@pytest.mark.parametrize("delay_penalty", [0.0, 0.3])
def test_equals_the_sum_over_alignments(device, delay_penalty):
    case = make_case([(4, 3), (1, 0), (1, 2), (3, 0), (2, 4)], blank=2, device=device)
    assert_agree(case, case.loss(delay_penalty=delay_penalty), brute_force(case, delay_penalty))


@pytest.mark.parametrize("seed", range(8))
def test_equals_the_plain_recursion_on_padded_batches(device, seed):
    case, penalty = random_case(seed, device), seed % 2 * 0.1
    assert_agree(case, case.loss(delay_penalty=penalty), plain_recursion(case, penalty))


def test_sizes_that_span_several_tiles_and_pieces(device, monkeypatch):
    monkeypatch.setattr(joiner.Joiner, "pieces", lambda *_: [slice(0, 70), slice(70, None)])
    case = make_case([(3, 35), (9, 4)], width=40, units=300, blank=299, device=device)
    assert_agree(case, case.loss(), plain_recursion(case))


def test_a_transcript_that_fills_every_gpu_lane(device):
    case = make_case([(3, 31)], device=device)
    assert_agree(case, case.loss(), plain_recursion(case))


def test_a_long_utterance_loses_no_accuracy_to_skipped_nodes_or_large_scores():
    case = make_case([(400, 25)], width=128, units=600)  # large enough for oneDNN too
    assert_agree(case, case.loss(), plain_recursion(case))


def test_double_precision():
    case = make_case([(30, 6), (11, 9)], dtype=torch.float64)
    with torch.autocast("cpu", torch.bfloat16):
        losses = case.loss()
    assert_agree(case, losses, plain_recursion(case), tolerance=1e-11)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("band", [None, 4])
def test_autocast_rounds_the_products_but_not_the_lattice(device, request, dtype, band):
    interpreted = request.node.callspec.params["device"] == "triton" and device == "cpu"
    if interpreted and dtype == torch.bfloat16:
        pytest.skip("Triton's interpreter cannot multiply bf16")
    case = make_case([(40, 4)], width=16, units=20, device=device)
    with torch.autocast(device, dtype):
        losses = case.loss(band=band)
    full = case.loss(band=band)
    assert losses.dtype == torch.float32
    assert 0 < abs(losses - full) < 5e-4 * full
    assert_agree(case, losses, full, tolerance=0.03)


def test_inputs_in_half_precision_or_strided():
    case = make_case([(6, 3), (5, 2)], dtype=torch.bfloat16)
    time_major = case.frames.transpose(0, 1).contiguous().transpose(0, 1)
    losses = replace(case, frames=time_major, targets=case.targets.int()).loss()
    assert losses.dtype == torch.float32
    assert_agree(case, losses, plain_recursion(case), tolerance=0.03)


@pytest.mark.parametrize("band", [None, 2])
def test_nan_within_an_utterance_reaches_its_loss_and_gradient_only(band):
    case = make_case([(5, 3), (5, 3)])
    case.frames.detach()[0, 2] = torch.nan
    losses = case.loss(band=band)
    by_frames = case.gradients(losses)[0]
    assert losses.isnan().tolist() == [True, False]
    assert by_frames.isnan().flatten(1).any(1).tolist() == [True, False]


@pytest.mark.parametrize("band", [1, 3])
def test_pruned_equals_the_sum_over_alignments_in_its_band(device, bands, band):
    case = make_case([(6, 4), (1, 3), (2, 5), (4, 0)], units=30, blank=5, device=device)
    losses = case.loss(band=band, delay_penalty=0.1)
    assert_agree(case, losses, brute_force(case, 0.1, allowed=bands[0].cpu()))
    assert bands[0].sum(2).amax(1).tolist() == [max(band, 2), 4, 4, 1]


def test_both_sets_of_kernels_choose_the_same_band(device, bands, monkeypatch):
    case = make_case([(14, 8), (9, 6)], units=40, device=device)
    case.loss(band=3)
    monkeypatch.setattr(kernels, "choose", lambda *_: kernels.PORTABLE)
    exact, pruned = case.loss(), case.loss(band=3)
    assert torch.equal(*bands)
    assert (pruned > exact).all()


@pytest.mark.parametrize("seed", range(40))
def test_a_band_always_holds_a_path_whatever_shares_the_batch(seed):
    case, band = random_case(seed, "cpu"), 1 + seed % 4
    losses = case.loss(band=band)
    assert losses.isfinite().all()
    assert (losses >= case.loss() - 1e-4).all()
    rows = {name: value[-1:] for name, value in vars(case).items() if isinstance(value, Tensor)}
    torch.testing.assert_close(replace(case, **rows).loss(band=band), losses[-1:])


@pytest.mark.parametrize("band", [None, 2])
@pytest.mark.parametrize("lengths", [[(4, 0), (1, 0)], [(1, 9)]], ids=["empty", "U > T"])
def test_transcripts_that_are_empty_or_longer_than_the_audio(device, lengths, band):
    case = make_case(lengths, device=device)
    assert_agree(case, case.loss(band=band), brute_force(case))


def test_more_than_two_to_the_31_logits():
    batch, frame_count, label_count, units = 2, 1400, 767, 1000
    assert batch * frame_count * (label_count + 1) * units > 2**31
    case = make_case([(frame_count, label_count)] * batch, width=2, units=units)
    # With one distribution at every node, all alignments are equally likely.
    case.frames.detach()[:] = torch.randn(batch, 1, 2)
    case.predictions.detach().zero_()
    log_probs = case.output(case.frames[:, 0].tanh()).double().log_softmax(1)
    one_path = frame_count * log_probs[:, 0] + log_probs.gather(1, case.targets).sum(1)
    expected = -one_path - math.log(math.comb(frame_count - 1 + label_count, label_count))

    losses = case.loss()
    torch.testing.assert_close(losses, expected.float())
    by_output = case.gradients(losses)[2:]
    expected_by_output = torch.autograd.grad(
        expected, list(case.output.parameters()), torch.tensor([1.5, -0.75])
    )
    torch.testing.assert_close(by_output, expected_by_output, rtol=1e-3, atol=1e-3)


def test_pruned_with_more_than_two_to_the_31_logits():
    frame_count, label_count, units = 300, 150, 50_000
    assert frame_count * (label_count + 1) * units > 2**31
    case = make_case([(frame_count, label_count)], width=2, units=units)
    nn.init.zeros_(case.output.weight)
    log_probs = case.output.bias.log_softmax(0)
    one_path = frame_count * log_probs[0] + log_probs[case.targets].sum()
    log_path_count = math.log(math.comb(frame_count - 1 + label_count, label_count))

    losses = case.loss(band=3)
    assert -one_path - log_path_count < losses < -one_path
    blank_gradient = (frame_count + label_count) * log_probs[0].exp() - frame_count
    torch.testing.assert_close(case.gradients(losses)[3][0], 1.5 * blank_gradient)


def test_lattices_of_any_size_go_through_the_joiner_in_few_shapes(monkeypatch):
    sizes, hidden = set(), joiner.Joiner.hidden
    monkeypatch.setattr(
        joiner.Joiner, "hidden", lambda *given: sizes.add(len(given[1])) or hidden(*given)
    )
    for frame_count in range(33, 65):  # From 66 to 128 nodes.
        case = make_case([(frame_count, 1)])
        case.gradients(case.loss())
    assert {size for size in sizes if size > 64} == {96, 128}
