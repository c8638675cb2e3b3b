# The bundled model's first stage: the new blocks learn from Whisper's outputs, computed once.
base: finetune
units:
  size: 400
chunks:
  mode: full
pretrained:
  dropout: 0.1
  mask_share: 0.03
train:
  max_epochs: 5
  batch_seconds: 60
  final_learning_rate: 1.2e-3
  freeze_share: 1
  weight_decay: 0.1
  validations: 5
  average: 1
