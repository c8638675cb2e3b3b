"""WeNet's networks as plain formulas over its tensors' names, and random checkpoint folders.

A tensor is made up when a formula first asks for it, so the formulas also define the checkpoint.
"""

import math

import kaldi_native_fbank
import numpy as np
import torch
import yaml
from torch.nn import functional

WIDTH, HEADS, HIDDEN, BINS = 32, 2, 40, 24
LETTERS = ["\u2581", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
SIZES = {"attention_heads": HEADS, "linear_units": HIDDEN}
FRONTS = {"conv2d": [(3, 2)] * 2, "conv2d6": [(3, 2), (5, 3)], "conv2d8": [(3, 2)] * 3}


def options(**changes):
    """A small U2++ in the newer layout. Sections are merged, and None removes one."""
    values = {
        "encoder": "conformer",
        "encoder_conf": SIZES
        | {"output_size": WIDTH, "num_blocks": 2, "input_layer": "conv2d", "cnn_module_kernel": 5}
        | {"causal": True, "use_dynamic_chunk": True, "cnn_module_norm": "layer_norm"},
        "decoder": "bitransformer",
        "decoder_conf": SIZES | {"num_blocks": 1, "r_num_blocks": 1},
        "tokenizer": "char",
        "tokenizer_conf": {"special_tokens": {"<blank>": 0, "<unk>": 1, "<sos>": 2, "<eos>": 2}},
        "cmvn": "global_cmvn",
        "model": "asr_model",
        "model_conf": {"ctc_weight": 0.3, "reverse_weight": 0.3},
        "dataset_conf": {"fbank_conf": {"num_mel_bins": BINS, "dither": 1.0}},
    }
    for name, change in changes.items():
        values[name] = values.get(name, {}) | change if isinstance(change, dict) else change
    return {name: value for name, value in values.items() if value is not None}


def filter_banks(samples):
    settings = kaldi_native_fbank.FbankOptions()
    settings.frame_opts.dither, settings.mel_opts.num_bins = 0, BINS
    bank = kaldi_native_fbank.OnlineFbank(settings)
    bank.accept_waveform(16000, 32768 * samples)
    return torch.tensor(np.array([bank.get_frame(n) for n in range(bank.num_frames_ready)]))


def sinusoids(count):
    angles = torch.arange(count)[:, None] / 10000 ** (torch.arange(WIDTH) // 2 * 2 / WIDTH)
    return torch.where(torch.arange(WIDTH) % 2 == 0, angles.sin(), angles.cos())


class Reference:
    """One utterance at a time, with no batch axis."""

    def __init__(self, values, symbols=LETTERS):
        self.options, self.weights = values, {}
        self._random = torch.Generator().manual_seed(0)
        self.table = ["<blank>", "<unk>", *symbols]
        self.boundary = 2 if "tokenizer_conf" in values else len(self.table)
        self.table.insert(self.boundary, "<sos/eos>")

    def write(self, folder):
        frames = self.encode(torch.zeros(20, BINS))
        self.ctc(frames), self.decode(frames, [3]), self.decode(frames, [3], "right")
        if "predictor" in self.options:
            self.join(frames, [3])
        folder.mkdir(exist_ok=True)
        lines = [f"{symbol} {unit}\n" for unit, symbol in enumerate(self.table)]
        (folder / "units.txt").write_text("".join(lines), encoding="utf-8")
        (folder / "train.yaml").write_text(yaml.dump(self.options), encoding="utf-8")
        torch.save(self.weights, folder / "final.pt")
        return folder

    def tensor(self, name, *shape, around=0.0, spread=0.3):
        if name not in self.weights:
            self.weights[name] = around + spread * (torch.rand(shape, generator=self._random) - 0.5)
        return self.weights[name]

    def layer(self, name, outputs, *inputs):
        weight = self.tensor(
            f"{name}.weight", outputs, *inputs, spread=3 / math.prod(inputs) ** 0.5
        )
        return weight, self.tensor(f"{name}.bias", outputs, spread=1)

    def linear(self, name, x, outputs=WIDTH):
        return functional.linear(x, *self.layer(name, outputs, x.shape[-1]))

    def norm(self, name, x, mean=None, variance=None):
        if mean is None:
            mean, variance = x.mean(-1, keepdim=True), x.var(-1, correction=0, keepdim=True)
        gain, bias = (
            self.tensor(f"{name}.weight", WIDTH, around=1),
            self.tensor(f"{name}.bias", WIDTH),
        )
        return (x - mean) / (variance + 1e-5).sqrt() * gain + bias

    def feed_forward(self, name, x, activation=functional.relu):
        return self.linear(f"{name}.w_2", activation(self.linear(f"{name}.w_1", x, HIDDEN)))

    def attention(self, name, x, memory, visible, with_positions=False):
        q, k, v = (
            self.linear(f"{name}.linear_{part}", source).unflatten(1, (HEADS, -1))
            for part, source in zip("qkv", (x, memory, memory), strict=True)
        )
        terms = [(q, k)]
        if with_positions:
            u, w = (self.tensor(f"{name}.pos_bias_{n}", *q.shape[1:], spread=2) for n in "uv")
            p = sinusoids(len(k)) @ self.tensor(f"{name}.linear_pos.weight", WIDTH, WIDTH).T
            terms = [(q + u, k), (q + w, p.view_as(k))]
        scores = sum(torch.einsum("ihd,jhd->hij", *term) for term in terms) / q.shape[2] ** 0.5
        weights = scores.masked_fill(~visible, -math.inf).softmax(dim=2)
        return self.linear(
            f"{name}.linear_out", torch.einsum("hij,jhd->ihd", weights, v).flatten(1)
        )

    def convolution(self, name, x):
        conf = self.options["encoder_conf"]
        kernel, causal = conf["cnn_module_kernel"], conf["causal"]
        x = functional.pad(x.T, (kernel - 1 if causal else 0, 0))
        x = functional.conv1d(x, *self.layer(f"{name}.pointwise_conv1", 2 * WIDTH, WIDTH, 1))
        depthwise = self.layer(f"{name}.depthwise_conv", WIDTH, 1, kernel)
        padding = 0 if causal else kernel // 2
        x = functional.conv1d(functional.glu(x, 0), *depthwise, padding=padding, groups=WIDTH).T
        running = [
            self.tensor(f"{name}.norm.running_{part}", WIDTH, around=0.5)
            for part in ("mean", "var")
            if conf["cnn_module_norm"] == "batch_norm"
        ]
        x = functional.silu(self.norm(f"{name}.norm", x, *running))
        return functional.conv1d(x.T, *self.layer(f"{name}.pointwise_conv2", WIDTH, WIDTH, 1)).T

    def encode(self, features, chunk=10**6):
        conf, conformer = self.options["encoder_conf"], self.options["encoder"] == "conformer"
        x = features - self.tensor("encoder.global_cmvn.mean", BINS, around=14)
        x = (x * self.tensor("encoder.global_cmvn.istd", BINS, around=0.3))[None]
        for index, (kernel, stride) in enumerate(FRONTS[conf["input_layer"]]):
            layer = self.layer(f"encoder.embed.conv.{2 * index}", WIDTH, len(x), kernel, kernel)
            x = functional.conv2d(x, *layer, stride).relu()
        name = "out.0" if conf["input_layer"] == "conv2d" else "linear"
        x = self.linear(f"encoder.embed.{name}", x.transpose(0, 1).flatten(1)) * WIDTH**0.5
        chunks = torch.arange(len(x)) // chunk
        visible = chunks[:, None] >= chunks
        x = x if conformer else x + sinusoids(len(x))
        for index in range(conf["num_blocks"]):
            block = self.conformer_block if conformer else self.transformer_block
            x = block(f"encoder.encoders.{index}", x, visible)
        return self.norm("encoder.after_norm", x)

    def conformer_block(self, name, x, visible):
        y = self.norm(f"{name}.norm_ff_macaron", x)
        x = x + self.feed_forward(f"{name}.feed_forward_macaron", y, functional.silu) / 2
        y = self.norm(f"{name}.norm_mha", x)
        x = x + self.attention(f"{name}.self_attn", y, y, visible, with_positions=True)
        x = x + self.convolution(f"{name}.conv_module", self.norm(f"{name}.norm_conv", x))
        y = self.norm(f"{name}.norm_ff", x)
        x = x + self.feed_forward(f"{name}.feed_forward", y, functional.silu) / 2
        return self.norm(f"{name}.norm_final", x)

    def transformer_block(self, name, x, visible, frames=None):
        y = self.norm(f"{name}.norm1", x)
        x = x + self.attention(f"{name}.self_attn", y, y, visible)
        if frames is not None:
            y = self.norm(f"{name}.norm2", x)
            x = x + self.attention(f"{name}.src_attn", y, frames, torch.tensor(True))
        y = self.norm(f"{name}.norm{2 if frames is None else 3}", x)
        return x + self.feed_forward(f"{name}.feed_forward", y)

    def ctc(self, frames):
        return self.linear("ctc.ctc_lo", frames, len(self.table)).log_softmax(dim=1)

    def decode(self, frames, units, side="left"):
        """The log-probability of a sentence."""
        name = (
            f"decoder.{side}_decoder" if self.options["decoder"] == "bitransformer" else "decoder"
        )
        units = units if side == "left" else units[::-1]
        x = self.tensor(f"{name}.embed.0.weight", len(self.table), WIDTH)[[self.boundary, *units]]
        x, visible = x * WIDTH**0.5 + sinusoids(len(x)), torch.ones(len(x), len(x)).tril().bool()
        x = self.transformer_block(f"{name}.decoders.0", x, visible, frames)
        x = self.linear(f"{name}.output_layer", self.norm(f"{name}.after_norm", x), len(self.table))
        return x.log_softmax(dim=1)[range(len(x)), [*units, self.boundary]].sum().item()

    def predict(self, units):
        kind, conf = self.options["predictor"], self.options["predictor_conf"]
        x = self.tensor("predictor.embed.weight", len(self.table), WIDTH, spread=3)[[0, *units]]
        if kind == "rnn":
            lstm = torch.nn.LSTM(WIDTH, conf["hidden_size"], conf["num_layers"])
            own = {
                n: self.tensor(f"predictor.rnn.{n}", *w.shape) for n, w in lstm.named_parameters()
            }
            lstm.load_state_dict(own)
            return self.linear("predictor.projection", lstm.requires_grad_(False)(x)[0])
        size = conf["history_size"] + 1
        x = functional.pad(x, (0, 0, size - 1, 0))
        if kind == "conv":
            kernel = self.tensor("predictor.conv.weight", WIDTH, 1, size)
            return self.norm(
                "predictor.norm", functional.conv1d(x.T, kernel, groups=WIDTH).T
            ).relu()
        keys = self.tensor("predictor.pos_embed.weight", conf["n_head"], WIDTH * size, spread=3)
        windows = x.unfold(0, size, 1)
        x = torch.einsum("tec,hec,tfc->tf", windows, keys.view(-1, WIDTH, size), windows)
        x = self.linear("predictor.ffn", x / (len(keys) * size))
        return functional.silu(self.norm("predictor.norm", x))

    def join(self, frames, units):
        """(frames, units + 1, table)"""
        size = self.options["joint_conf"]["join_dim"]
        x = self.linear("joint.enc_ffn", frames, size)[:, None]
        x = x + self.linear("joint.pred_ffn", self.predict(units), size)
        if self.options["joint_conf"].get("postjoin_linear"):
            x = self.linear("joint.post_ffn", x, size)
        return self.linear("joint.ffn_out", x.tanh(), len(self.table)).log_softmax(dim=2)


def transducer(predictor, **conf):
    return options(
        model="transducer",
        model_conf={"transducer_weight": 0.5},
        predictor=predictor,
        predictor_conf={"embed_size": WIDTH, "output_size": WIDTH} | conf,
        joint_conf={"join_dim": 20, "postjoin_linear": predictor == "rnn"},
    )
