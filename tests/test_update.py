"""One update: the optimisers, precision, memory, compiling, and no waiting for the device."""

import copy

import pytest
import torch
from runs import tiny
from torch._dynamo.testing import CompileCounter

from harken.data.batch import Batch
from harken.errors import HarkenError
from harken.model.head import total_loss
from harken.model.speech_model import SpeechModel
from harken.training.blocks import tune_blocks
from harken.training.optimizers import Muon, orthogonalise
from harken.training.ranks import Ranks
from harken.training.recipe import load_recipe
from harken.training.update import Updater

CPU = Ranks(torch.device("cpu"))
UNITS = 12


def random_batch(rows=4, samples=12000, labels=3):
    lengths = samples - 500 * torch.arange(rows)
    return Batch(
        [(f"row{row}",) for row in range(rows)],
        0.1 * torch.randn(rows, samples),
        lengths,
        torch.randint(3, UNITS, (rows, labels)),
        labels - torch.arange(rows) % 2,
        torch.full((rows,), -1),
        lengths - 1000,
    )


def build(*changes):
    torch.manual_seed(0)
    recipe = tiny("train.precision=fp32", *changes)
    model = SpeechModel(recipe.model(), UNITS)
    tune_blocks(model, recipe.train, CPU.device)
    return model, Updater(model, recipe.train, CPU)


def gradients_of(model):
    return {name: weight.grad for name, weight in model.named_parameters()}


@pytest.mark.parametrize("shape", [(24, 40), (40, 24), (24, 96), (96, 24)])
def test_muon_equals_pytorchs(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = start.clone().requires_grad_(), start.clone().requires_grad_()
    optimizers = [
        Muon([{"params": [ours]}], 0.1, torch.float32),
        torch.optim.Muon([theirs], lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    optimizers[0].param_groups[0]["lr"] = 0.1
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()


def test_an_update_equals_clipping_and_plain_adamw():
    model, update = build("train.optimizer=adamw", "train.weight_decay=0", "train.clip=0.5")
    plain = copy.deepcopy(model.eval())
    optimizer = torch.optim.AdamW(plain.parameters(), 1e-3, (0.9, 0.98), 1e-8, weight_decay=0)
    for _ in range(3):
        batch = random_batch()
        outcome = update([batch], batch.labels, 1e-3).read()
        losses = total_loss(plain.loss(batch))
        (losses.sum() / batch.labels).backward()
        norm = torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
        assert outcome.gradient_norm == pytest.approx(norm.item(), rel=1e-3) and norm > 0.5
        assert outcome.losses == pytest.approx(losses.tolist(), rel=1e-3)


def test_a_step_that_is_not_finite_changes_neither_weights_nor_optimisers():
    model, update = build()
    update([random_batch()], 10, 1e-3)
    before = copy.deepcopy(
        [model.state_dict(), [o.state_dict()["state"] for o in update.optimizers]]
    )
    poisoned = random_batch()
    poisoned.samples[2, 100] = torch.nan
    outcome = update([poisoned], 10, 1e-3).read()
    assert [loss != loss for loss in outcome.losses] == [False, False, True, False]
    after = [model.state_dict(), [o.state_dict()["state"] for o in update.optimizers]]
    torch.testing.assert_close(after, before, atol=0, rtol=0)


def test_accumulated_batches_give_the_gradient_of_one():
    (whole, update_whole), (parts, update_parts) = build(), build()
    whole.eval(), parts.eval()
    batch = random_batch(5)
    update_whole.gradients([batch], batch.labels)
    update_parts.gradients(batch.split(2), batch.labels)
    torch.testing.assert_close(gradients_of(parts), gradients_of(whole), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("phase", ["forward", "backward"])
def test_a_batch_that_runs_out_of_memory_is_taken_in_parts(phase, caplog):
    (roomy, update_roomy), (cramped, update_cramped) = build(), build()
    roomy.eval(), cramped.eval()
    room = 2

    def allocate(tensor):
        if len(tensor) > room:
            raise torch.OutOfMemoryError

    def hook(module, inputs, output):
        output.register_hook(allocate) if phase == "backward" else allocate(output)

    cramped.encoder.front_norm.register_forward_hook(hook)
    batch = random_batch(7)
    expected = update_roomy.gradients([batch], batch.labels)
    found = update_cramped.gradients([batch], batch.labels)
    torch.testing.assert_close(total_loss(found), total_loss(expected))
    torch.testing.assert_close(gradients_of(cramped), gradients_of(roomy), atol=1e-4, rtol=1e-4)
    assert "batches now go in 4 parts" in caplog.text
    room = 0
    with pytest.raises(HarkenError, match="out of memory on one utterance"):
        update_cramped.gradients([batch], batch.labels)


def test_recomputing_keeps_less_and_gives_the_same_gradient():
    found, kept = [], []
    for recompute in ("false", "true"):
        model, update = build("encoder.layers=6", f"train.recompute={recompute}")
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda tensor, sizes=sizes: sizes.append(tensor.nbytes) or tensor, lambda tensor: tensor
        ):
            update.gradients([random_batch()], 10)
        found.append(gradients_of(model))
        kept.append(sum(sizes))
    torch.testing.assert_close(*found)
    assert kept[1] < 0.6 * kept[0]


def test_fp16_halves_its_scale_until_the_gradient_fits():
    model, update = build("train.precision=fp16")
    batch = random_batch(2, 6000)
    model.eval()
    reference, exact = build()
    reference.eval()
    expected = exact([batch], batch.labels, 0.0).read().gradient_norm
    update.loss_scale.fill_(2.0**20)
    norms = [update([batch], batch.labels, 0.0).read().gradient_norm for _ in range(10)]
    assert not norms[0] < float("inf")
    assert norms[-1] == pytest.approx(expected, rel=0.02)


def test_blocks_are_compiled_once_for_all_shapes(monkeypatch):
    counter, compile = CompileCounter(), torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **options: compile(f, backend=counter, **options)
    )
    model, update = build("encoder.layers=3", "decoder.layers=2", "train.compile=true")
    for rows, samples, labels in [(4, 8000, 3), (3, 16000, 7), (6, 12000, 2), (2, 30000, 9)]:
        update([random_batch(rows, samples, labels)], 10, 1e-3)
    model.eval().loss(random_batch(1))
    assert counter.frame_count == 2  # The encoder's block, and the decoder's.


def test_the_host_reads_nothing_from_the_device_in_a_step(monkeypatch):
    """The meta device has no values, so reading one, or mixing in a host tensor, would raise."""
    ctc_triton = pytest.importorskip("harken.losses.ctc_triton")
    monkeypatch.setattr("harken.losses.ctc.runs_triton", lambda device: True)
    monkeypatch.setattr(ctc_triton, "sum_paths", lambda scores, *_: torch.stack([scores, scores]))
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())
    effects = "augment={reverb_share: 0.9, telephone_share: 0.9, time_warp: 0.5}"
    meta = torch.device("meta")
    model = SpeechModel(tiny(effects).model(), UNITS).to(meta)
    batch = random_batch()._replace(noise=torch.randn(4, 12000))
    total_loss(model.loss(batch.to(meta))).sum().backward()
    matrix = model.encoder.front.project.weight
    muon = Muon([{"params": [matrix]}], 0.1, torch.float32)
    muon.grad_scale = muon.found_inf = torch.ones((), device=meta)
    muon.step()
    assert muon.state[matrix]["momentum"].is_meta


@pytest.mark.parametrize("name", ["an4-u2", "an4-rnnt", "an4-las"])
def test_every_weight_gets_a_gradient_as_ddp_requires(name):
    model = SpeechModel(load_recipe(name).model(), UNITS)
    total_loss(model.loss(random_batch(2))).sum().backward()
    assert [key for key, gradient in gradients_of(model).items() if gradient is None] == []


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 0.01), (torch.bfloat16, 0.1)])
@pytest.mark.parametrize("power", [0, 1, 3])
def test_orthogonalising_is_stable_however_fast_singular_values_fall(dtype, tolerance, power):
    torch.manual_seed(0)
    left, right = (torch.linalg.qr(torch.randn(rows, 64))[0] for rows in (64, 256))
    values = torch.arange(1, 65.0) ** -power
    found = orthogonalise(((left * values) @ right.T)[None].to(dtype))[0].float()
    expected = values / values.norm()
    for _ in range(5):
        expected = 3.4445 * expected - 4.7750 * expected**3 + 2.0315 * expected**5
    assert torch.linalg.svdvals(found).max() < 1.4
    torch.testing.assert_close(
        (left.T @ found @ right).diag()[:4], expected[:4], atol=2 * tolerance, rtol=0
    )
