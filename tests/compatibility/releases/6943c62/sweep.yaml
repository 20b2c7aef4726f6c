bench: transfer
config: machine.yaml
machine:
  exchange.bytes_per_cycle: [4, 8]
parameters: {from: "0:0", to: "0:5", bytes: [256, 16777216]}
