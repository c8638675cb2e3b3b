"""WeNet's CTC layer, decoders, predictor and joint network, in Harken's heads."""

import math

import torch
from torch import nn

from harken.importers.layers import Weights
from harken.importers.wenet.encoder import assign, fill_self_attention
from harken.importers.wenet.options import Options
from harken.model.attention_head import AttentionHead
from harken.model.ctc_head import CtcHead
from harken.model.head import Head
from harken.model.transducer_head import TransducerHead
from harken.nn.decoder import DecoderBlock, TransformerDecoder
from harken.nn.layers import UnitOutput
from harken.nn.predictors import LstmPredictor, WindowPredictor


def fill_head(head: Head, weights: Weights, options: Options, rows: list[int]) -> None:
    """`rows` has WeNet's id for each of Harken's units."""
    if isinstance(head, CtcHead):
        weights.fill(head.output, "ctc.ctc_lo")
    elif isinstance(head, AttentionHead):
        two = options.decoder == "bitransformer"
        _fill_decoder(head.decoder, weights.under("decoder.left_decoder" if two else "decoder"))
        if head.reverse:
            _fill_decoder(head.reverse, weights.under("decoder.right_decoder"))
    elif isinstance(head, TransducerHead):
        _fill_transducer(head, weights, options)
    for layer in head.modules():
        if isinstance(layer, nn.Embedding | UnitOutput):
            layer.load_state_dict({name: own[rows] for name, own in layer.state_dict().items()})


def _fill_decoder(decoder: TransformerDecoder, weights: Weights) -> None:
    embedding = weights["embed.0.weight"]
    assign(decoder.embedding, math.sqrt(embedding.shape[1]) * embedding)
    for index, block in enumerate(decoder.blocks):
        assert isinstance(block, DecoderBlock)
        own, cross = weights.under(f"decoders.{index}"), block.cross_attention
        fill_self_attention(block.attention, own, "norm1")
        own.fill(cross.norm, "norm2")
        own.fill(cross.query, "src_attn.linear_q")
        own.fill(cross.key_value, "src_attn.linear_k", "src_attn.linear_v")
        own.fill(cross.output, "src_attn.linear_out")
        own.fill_feed_forward(block.feed_forward, "norm3", "feed_forward.w_1", "feed_forward.w_2")
    weights.fill(decoder.output[0], "after_norm")
    weights.fill(decoder.output[1], "output_layer")


def _fill_transducer(head: TransducerHead, weights: Weights, options: Options) -> None:
    """Linear layers that follow each other become one."""
    predictor, own = head.predictor, weights.under("predictor")
    assign(predictor.embedding, own["embed.weight"])
    from_frames, from_predictor = [], []
    if isinstance(predictor, LstmPredictor):
        predictor.lstm.load_state_dict(
            {
                name: own[f"rnn.{name}"] if f"rnn.{name}" in own or "weight" in name else 0 * value
                for name, value in predictor.lstm.state_dict().items()
            }
        )
        from_predictor.append(own.affine("projection"))
    elif isinstance(predictor, WindowPredictor):
        _fill_window(predictor, own)
    if options.joint_conf.prejoin_linear:
        from_frames.append(weights.affine("joint.enc_ffn"))
        from_predictor.append(weights.affine("joint.pred_ffn"))
    if options.joint_conf.postjoin_linear:
        weight, bias = weights.affine("joint.post_ffn")
        from_frames.append((weight, bias))
        from_predictor.append((weight, 0 * bias))
    for layer, chain in ((head.from_frames, from_frames), (head.from_predictor, from_predictor)):
        assert isinstance(layer, nn.Linear)
        weight, bias = torch.eye(layer.in_features), torch.zeros(layer.in_features)
        for next_weight, next_bias in chain:
            weight, bias = next_weight @ weight, next_weight @ bias + next_bias
        assign(layer, weight, bias)
    weights.fill(head.output, "joint.ffn_out")


def _fill_window(predictor: WindowPredictor, weights: Weights) -> None:
    if predictor.attends:
        by_head = weights["pos_embed.weight"].view(-1, predictor.width, predictor.context)
        kernel = by_head.mean(dim=0) / predictor.context
        mix, bias = weights.affine("ffn")
        assign(predictor.mix, mix)
    else:
        kernel, bias = weights.affine("conv")
    predictor.kernel.copy_(kernel.view(predictor.width, predictor.context).T[:, None])
    predictor.bias.copy_(bias)
    weights.fill(predictor.output[0], "norm")
