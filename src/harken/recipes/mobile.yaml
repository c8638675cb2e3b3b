# A streaming CTC model for phones: under 12 MB in int8, with Chinese characters as units too.
features:
  energy_floor: 128  # sherpa-onnx's, so that it hears quiet audio as training did.
units:
  kind: bpe
  size: 500
augment:
  time_mask_frames: 50
encoder:
  layers: 6
  width: 192
  heads: 3
  feed_forward: 1024
  kernel: 15
  subsampling: 8
  front_channels: [8, 16, 32]
ctc:
  weight: 1.0
train:
  max_epochs: 120
  batch_seconds: 300
  learning_rate: 2e-3
  warmup_steps: 1000
  validations: 60
  average: 10
