# For 1 to 100 hours in any language: Whisper's encoder, made to stream, under a few new blocks.
# The new blocks learn first, from cached outputs. Then the encoder is released at a low rate.
init: openai/whisper-base
units:
  kind: bpe
  size: 256
augment:
  gain_db: 10
  equaliser_db: 3
  telephone_share: 0.1
  time_masks_per_second: 1
  time_mask_frames: 12
encoder:
  layers: 2
  width: 256
  heads: 4
  feed_forward: 512
  kernel: 15
  taps_ahead: 2
  subsampling: 4
pretrained:
  fixed_share: 0.5
  ahead: 4
chunks:
  fewest_frames: 4
ctc:
  weight: 1.0
train:
  max_epochs: 40
  batch_seconds: 40
  learning_rate: 5e-3
  loaded_rate: 0.01
  freeze_share: 0.3
  warmup_steps: 100
  weight_decay: 0.2
  validations: 8
  average: 2
