# U2++ at the size of WeNet's LibriSpeech model, for 960 hours of English or so, on a GPU.
base: aishell-u2pp
units:
  kind: bpe
  size: 5000
encoder:
  kernel: 15
train:
  max_epochs: 60
  accumulate: 4  # 20 minutes of audio per update
