"""The CTC loss for GPUs, in Triton's interpreter where there is none, against PyTorch's."""

import pytest
import torch
from torch.nn import functional

from harken.losses.ctc import triton_ctc_loss

pytest.importorskip("triton")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(3))
def test_losses_and_gradients_equal_pytorchs(seed):
    torch.manual_seed(seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    logits = (3 * torch.randn(6, 24, 4, device=device)).requires_grad_()
    targets = torch.randint(1, 4, (6, 17), device=device)
    # Whole, padded, without labels, one frame, too many labels, and more states than a warp.
    lengths = torch.tensor([24, 9, 5, 1, 3, 24], device=device)
    counts = torch.tensor([6, 3, 0, 1, 7, 17], device=device)
    targets[5] = torch.arange(17) % 3 + 1
    weights = torch.rand(6, device=device)
    ours = triton_ctc_loss(logits.log_softmax(2), targets, lengths, counts, 0)
    theirs = functional.ctc_loss(
        logits.log_softmax(2).transpose(0, 1), targets, lengths, counts, 0, "none", True
    )
    torch.testing.assert_close(ours, theirs)
    assert ours[4] == 0 and ours[5] > 0
    gradients = [torch.autograd.grad(loss @ weights, logits)[0] for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
