# From what size of message does a broadcast reach the exchange's full rate?
bench: broadcast
config: [mk1, mk2]
parameters:
  tiles: 64
  bytes: [4, 64, 1024, 16384]
