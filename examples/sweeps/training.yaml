# What does a training step cost in each precision, on one chip and on two?
pytorch: workloads.py:train_encoder
config: small
parameters:
  batch: 8
  precision: [f32, f16]
  replicas: [1, 2]
