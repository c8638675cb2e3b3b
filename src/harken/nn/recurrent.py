"""LSTMs and GRUs in forms that can be exported."""

from contextlib import nullcontext
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Cell = Literal["lstm", "gru"]
CELLS: dict[Cell, type[nn.LSTM | nn.GRU]] = {"lstm": nn.LSTM, "gru": nn.GRU}


def state_size(rnn: nn.LSTM | nn.GRU) -> int:
    return rnn.num_layers * rnn.hidden_size * (2 if isinstance(rnn, nn.LSTM) else 1)


def run_layers(rnn: nn.LSTM | nn.GRU, x: Tensor) -> Tensor:
    # Autocast gives cuDNN's recurrent layers fp16, whose gradients underflow without a scaler.
    with torch.autocast("cuda", enabled=False) if x.is_cuda else nullcontext():
        outputs: Tensor = rnn(x.float() if x.is_cuda else x)[0]
    return outputs


def sequence(rnn: nn.LSTM | nn.GRU, x: Tensor) -> Tensor:
    """One batch-first layer: (batch, time, inputs) -> (batch, time, hidden)."""
    if not torch.onnx.is_in_onnx_export():
        return run_layers(rnn, x)
    # The exporter unrolls PyTorch's layers for one length, so name the ONNX operator instead.
    is_lstm, size = isinstance(rnn, nn.LSTM), rnn.hidden_size
    gates = torch.tensor([0, 3, 1, 2] if is_lstm else [1, 0, 2])  # PyTorch's, in ONNX's order
    order = (gates[:, None] * size + torch.arange(size)).flatten()
    *weights, input_bias, hidden_bias = rnn.all_weights[0]
    biases = torch.cat([input_bias[order], hidden_bias[order]])
    # As look-ups, these weights are stored in int8. The operator itself runs in fp32, because
    # ONNX Runtime's int8 LSTM has one scale for a whole batch.
    inputs = [x.transpose(0, 1), *(functional.embedding(order, w)[None] for w in weights)]
    outputs: Tensor = torch.onnx.ops.symbolic(
        "LSTM" if is_lstm else "GRU",
        [*inputs, biases[None]],
        {"hidden_size": size} | ({} if is_lstm else {"linear_before_reset": 1}),
        dtype=x.dtype,
        shape=(x.shape[1], 1, x.shape[0], size),  # (time, directions, batch, hidden)
    )
    return outputs.squeeze(1).transpose(0, 1)


def step(rnn: nn.LSTM | nn.GRU, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """(..., inputs) and (..., state_size) -> (..., hidden) and the next state.

    It is written as plain matrix products, which export can put in int8.
    """
    parts, updated = iter(state.split(rnn.hidden_size, dim=-1)), []
    for input_weight, hidden_weight, input_bias, hidden_bias in rnn.all_weights:
        hidden = next(parts)
        from_input = functional.linear(x, input_weight, input_bias)
        from_hidden = functional.linear(hidden, hidden_weight, hidden_bias)
        if isinstance(rnn, nn.LSTM):
            write, forget, new, read = (from_input + from_hidden).split(rnn.hidden_size, dim=-1)
            cell = forget.sigmoid() * next(parts) + write.sigmoid() * new.tanh()
            x = read.sigmoid() * cell.tanh()
            updated += [x, cell]
        else:
            gates = 2 * rnn.hidden_size
            opened = (from_input[..., :gates] + from_hidden[..., :gates]).sigmoid()
            reset, keep = opened.split(rnn.hidden_size, dim=-1)
            new = (from_input[..., gates:] + reset * from_hidden[..., gates:]).tanh()
            x = new + keep * (hidden - new)
            updated.append(x)
    return x, torch.cat(updated, dim=-1)
