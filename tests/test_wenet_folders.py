"""What `import-wenet` makes of a folder's options, units and statistics, and what it refuses."""

import io
import json
import math

import pytest
import sentencepiece
import torch
from wenet_reference import BINS, Reference, options, transducer

from harken.errors import HarkenError
from harken.importers.wenet import load_wenet
from harken.model.run import Run
from harken.runtime.methods import methods_of

OLDER = {"tokenizer": None, "tokenizer_conf": None, "model": None, "cmvn": None}


@pytest.fixture
def folder(tmp_path):
    return Reference(options()).write(tmp_path / "wenet")


def with_options(folder, values):
    (folder / "train.yaml").write_text(json.dumps(values), encoding="utf-8")
    return folder


def with_weights(folder, change):
    torch.save(change(torch.load(folder / "final.pt")), folder / "final.pt")
    return folder


def test_the_command_writes_a_run_that_decodes_as_wenets_server(cli, folder, tmp_path):
    status, output, _ = cli("import-wenet", folder, "--out", tmp_path / "run")
    assert (status, output[2]) == (0, "methods: rescore, attention, ctc-beam, ctc-greedy")
    decoding = Run.load(tmp_path / "run").decoding
    assert (decoding.beam, decoding.ctc_weight, decoding.reverse_weight) == (10, 0.5, 0)
    assert decoding.left_context_ms >= decoding.max_segment_ms >= 20_000
    status, _, errors = cli("import-wenet", folder, "--out", tmp_path / "run")
    assert status == 1 and "already exists" in errors[0]


def test_the_oldest_layout(tmp_path):
    features = {"feature_type": "fbank", "mel_bins": BINS, "using_pitch": False, "resample": 8000}
    values = options(**OLDER, collate_conf={"feature_extraction_conf": features}, raw_wav=True)
    values |= {"dataset_conf": {"batch_size": 16}, "cmvn_file": "exp/global_cmvn"}
    spare = {"encoder.encoders.0.concat_linear.weight": torch.zeros(32, 64)}
    run = load_wenet(with_weights(Reference(values).write(tmp_path), lambda own: own | spare))
    assert run.spec().encoder.sample_rate == 8000
    assert run.units.symbols[:5] == ("<blank>", "<unk>", "<sos/eos>", "\u2581", "A")


def test_an_older_transducer_is_known_by_its_predictor(tmp_path):
    values = transducer("conv", history_size=1)
    run = load_wenet(Reference({k: v for k, v in values.items() if k not in OLDER}).write(tmp_path))
    assert "rnnt-beam" in methods_of(run.spec().graphs)


@pytest.mark.parametrize(
    ("weights", "graphs"),
    [
        ({"ctc_weight": 1.0}, {"ctc"}),
        ({"ctc_weight": 0.0, "reverse_weight": 0.0}, {"rescore", "decoder_memory", "decoder_step"}),
    ],
)
def test_heads_that_were_never_trained_are_left_out(folder, weights, graphs):
    run = load_wenet(with_options(folder, options(model_conf=weights)))
    assert set(run.spec().graphs) == {"encoder", *graphs}


@pytest.mark.parametrize(
    ("conf", "chunk_ms"),
    [
        ({}, None),
        ({"use_dynamic_chunk": False}, 0),
        ({"use_dynamic_chunk": False, "static_chunk_size": 8}, 320),
        ({"causal": False}, 0),
    ],
)
def test_the_default_chunk_follows_training(folder, conf, chunk_ms):
    assert (
        load_wenet(with_options(folder, options(encoder_conf=conf))).decoding.chunk_ms == chunk_ms
    )


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"mean_stat": [30] * BINS, "var_stat": [130] * BINS, "frame_num": 10}),
        f" [\n {'30 ' * BINS}10\n {'1.3e+02 ' * BINS}0 ]\n",
    ],
)
def test_statistics_that_the_weights_lack_come_from_the_sums(folder, text):
    with_weights(folder, lambda own: {k: w for k, w in own.items() if "cmvn" not in k})
    (folder / "global_cmvn").write_text(text, encoding="utf-8")
    normaliser = load_wenet(folder).model.normaliser
    assert (normaliser.mean == 3).all() and (normaliser.deviation == 2).all()


def test_subwords_have_wenets_ids_and_english_is_upper_case_beside_chinese(tmp_path):
    model, lines = io.BytesIO(), iter(20 * ["HELLO WORLD", "HOLD THE DOOR", "LOW WORD"])
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines, model_writer=model, vocab_size=18, minloglevel=2, model_type="bpe"
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    symbols = sorted(pieces.id_to_piece(list(range(3, 18)))) + list("你好国")
    folder = Reference(options(**OLDER), symbols).write(tmp_path)
    with pytest.raises(HarkenError, match="one SentencePiece file"):
        load_wenet(folder)
    (folder / "unigram18.model").write_bytes(model.getvalue())
    units = load_wenet(folder).units
    ids = units.encode("你好, Hello 國!")
    expected = ["你", "好", *pieces.encode("HELLO", out_type=str), "国"]
    assert [units.symbols[unit] for unit in ids] == expected
    assert units.decode(ids) == "你好 HELLO 国"


@pytest.mark.parametrize(
    ("symbols", "conf", "text", "spelt"),
    [
        (["one", "two", "[NOISE]"], {"split_with_space": True}, "Two, 1!", "two one"),
        (list("國語"), {}, "國語。", "國語"),
        (list("\u2581aäb3"), {}, "Äb 3", "äb 3"),
        (list("\u2581abcdefghijklmnopqrstuvwxyzé3国"), {}, "Été 3", "été 3"),
    ],
)
def test_the_normaliser_follows_the_units(tmp_path, symbols, conf, text, spelt):
    units = load_wenet(Reference(options(tokenizer_conf=conf), symbols).write(tmp_path)).units
    assert units.decode(units.encode(text)) == spelt


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"encoder": "squeezeformer"}, "encoder='squeezeformer' is not supported"),
        ({"model": "whisper"}, "model='whisper'"),
        ({"encoder_conf": {"normalize_before": False}}, "encoder_conf.normalize_before=False"),
        ({"encoder_conf": {"norm_eps": 0.001}}, "encoder_conf.norm_eps=0.001"),
        ({"encoder_conf": {"new_idea": 1}}, "encoder_conf.new_idea=1"),
        ({"encoder_conf": {"pos_enc_layer_type": "abs_pos"}}, "pos_enc_layer_type=abs_pos"),
        ({"model_conf": {"apply_non_blank_embedding": True}}, "apply_non_blank_embedding"),
        ({"joint_conf": {"hat_joint": True}}, "joint_conf.hat_joint"),
        ({"dataset_conf": {"feats_type": "mfcc"}}, "dataset_conf.feats_type='mfcc'"),
        ({"dataset_conf": {"fbank_conf": {"frame_shift": 20}}}, "fbank_conf.frame_shift=20"),
        ({"tokenizer_conf": {"special_tokens": {"<sos>": 1, "<eos>": 2}}}, "<sos> and <eos>"),
        ({"tokenizer_conf": {"special_tokens": None}}, "unit 29 must be <sos/eos>"),
        ({"output_dim": 31}, "it has 30 units, not output_dim=31"),
        ({"encoder_conf": {"linear_units": 64}}, "feed_forward.w_1 does not have the size"),
        ({"encoder_conf": {"num_blocks": 3}}, "it lacks 'encoder.encoders.2."),
        ({"encoder_conf": {"num_blocks": 1}}, "encoder.encoders.1.conv_module"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(cli, folder, tmp_path, changes, named):
    with_options(folder, options(**changes))
    status, _, errors = cli("import-wenet", folder, "--out", tmp_path / "run")
    assert status == 1 and len(errors) == 1 and named in errors[0]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda own: {"model": own}, "more than weights"),
        (lambda own: own | {"trained": io.StringIO}, "more than weights"),
        (lambda own: own | {"ctc.ctc_lo.lora_A": torch.ones(2)}, "lora_A is not supported"),
        (lambda own: {name: w * math.nan for name, w in own.items()}, "not finite"),
    ],
)
def test_a_checkpoint_must_hold_the_models_weights_and_nothing_else(folder, change, cause):
    with pytest.raises(HarkenError, match=f"final.pt: .*{cause}"):
        load_wenet(with_weights(folder, change))


@pytest.mark.parametrize("name", ["train.yaml", "units.txt", "final.pt"])
@pytest.mark.parametrize("content", [None, b"", b"a: [b\n", b"\xff\xfe\x00"])
def test_a_missing_or_damaged_file_is_named(folder, name, content):
    (folder / name).unlink()
    if content is not None:
        (folder / name).write_bytes(content)
    with pytest.raises(HarkenError, match=name):
        load_wenet(folder)
