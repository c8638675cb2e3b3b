# The bundled model's second stage, in which it learns to stream, and to hear through noise, rooms
# and telephones. Set init to a run of english-frozen, and augment.noise to a folder.
base: english-frozen
augment:
  noise_share: 0.2
  noise_snr_db: [5, 25]
  reverb_share: 0.08
  telephone_share: 0.12
  frequency_masks: 1
  time_masks_per_second: 0.3
chunks:
  mode: dynamic
  fewest_frames: 8
train:
  max_epochs: 20
  batch_seconds: 40
  learning_rate: 1.2e-3
  final_learning_rate: 1e-5
  loaded_rate: 0.04
  freeze_share: 0
  cache_gb: 0
  validations: 3
