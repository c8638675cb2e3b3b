features:
  kind: fbank
  sample_rate: 8000
  mel_bins: 40
  cepstra: 40
  normalise: global
  energy_floor: 1.0
  tail_ms: 400
augment:
  noise: null
  noise_share: 0.6
  noise_snr_db:
  - 0.0
  - 20.0
  reverb_share: 0.0
  reverb_seconds:
  - 0.15
  - 0.8
  telephone_share: 0.0
  speeds:
  - 0.9
  - 1.0
  - 1.1
  join_share: 0.0
  pause_share: 0.0
  pause_seconds: 1.0
  gain_db: 6.0
  equaliser_db: 2.0
  frequency_warp: 0.0
  time_warp: 0.0
  frequency_masks: 0
  frequency_mask_bins: 10
  time_masks_per_second: 0.0
  time_mask_frames: 8
encoder:
  width: 32
  heads: 2
  feed_forward: 64
  activation: relu
  feed_forward_bias: false
  dropout: 0.05
  kind: conformer
  layers: 1
  kernel: 8
  taps_ahead: 0
  subsampling: 8
  front_channels:
  - 4
  - 8
  wenet: null
pretrained: null
chunks:
  mode: dynamic
  frames: 10
  fewest_frames: 4
ctc:
  weight: 0.8
decoder:
  width: 32
  heads: 2
  feed_forward: 64
  activation: relu
  feed_forward_bias: false
  dropout: 0.1
  weight: 0.5
  layers: 1
  reverse_layers: 1
  reverse_weight: 0.3
  label_smoothing: 0.02
  absolute_positions: false
speller: null
transducer: null
init: null
text:
  language: null
  case: lower
  labels: null
  verbatim: false
units:
  kind: bpe
  size: 40
train:
  seed: 0
  max_steps: 600
  max_minutes: 1.5
  max_epochs: 30.0
  batch_seconds: 12.0
  accumulate: 1
  max_utterance_seconds: 40.0
  optimizer: muon
  learning_rate: 0.01
  final_learning_rate: 1.0e-05
  warmup_steps: 50
  freeze_steps: 0
  freeze_share: 0.0
  loaded_rate: 1.0
  cache_gb: 8.0
  decay: linear
  weight_decay: 0.05
  clip: 5.0
  validations: 1
  average: 1
  patience: null
  shuffle_shards: 4
  precision: fp32
  compile: null
  recompute: false
  threads: 1
  workers: null
decoding:
  method: null
  beam: 10
  lm: null
  lm_weight: 0.6
  insertion_bonus: 0.5
  unknown_penalty: 12.0
  rescore_lm: null
  rescore_lm_weight: 0.5
  hotwords: null
  hotword_weight: 1.0
  ctc_weight: 0.5
  reverse_weight: 0.3
  joint_ctc_weight: 0.5
  length_exponent: 0.0
  coverage_weight: 0.0
  max_tokens_per_second: 30.0
  window_ms: 0
  blank_penalty: 0.0
  max_symbols: 3
  language: null
  chunk_ms: null
  left_context_ms: 2560
  endpoint_ms: null
  max_segment_ms: null
  vad: true
  n_best: 1
  written_form: false
  final_model: null
  threads: null
