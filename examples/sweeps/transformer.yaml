# How does a small transformer's throughput grow with the batch, for each sequence length and type?
generator: transformer
config: mk2
parameters:
  layers: 2
  width: 256
  heads: 4
  type: [f32, f16]
  sequence: [64, 128]
  batch: [1, 2, 4]
