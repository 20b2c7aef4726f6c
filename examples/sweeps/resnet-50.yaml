# What would twice the exchange bandwidth, or half the tile memory, do to ResNet-50?
# benchmarks/models writes build/resnet-50.onnx. Copy it beside this file, or give it with --model.
model: resnet-50.onnx
config: mk2
machine:
  tile.memory: [624 KiB, 312 KiB]
  exchange.bytes_per_cycle: [4, 8]
