# The bundled model: 15 hours of English, made to hold up in rooms, noise and on the telephone.
# Add augment.noise=FOLDER.
base: finetune
augment:
  noise_share: 0.25
  noise_snr_db: [5, 25]
  reverb_share: 0.1
  telephone_share: 0.15
  join_share: 0.1
pretrained:
  dropout: 0.1
  mask_share: 0.05
train:
  batch_seconds: 60
  learning_rate: 2.5e-3
  loaded_rate: 0.1
  freeze_share: 0.02
  cache_gb: 0
  warmup_steps: 200
  weight_decay: 0.1
  validations: 16
