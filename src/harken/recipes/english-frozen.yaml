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
  max_epochs: 4
  batch_seconds: 60
  final_learning_rate: 5e-4
  freeze_share: 1
  weight_decay: 0.1
  validations: 4
  average: 1
