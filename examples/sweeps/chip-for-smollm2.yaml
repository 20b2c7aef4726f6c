# Within 823 mm2 and 300 W, which chip gives SmolLM2 the least energy a token? Run it with --timing-only.
pytorch: workloads.py:smollm2_tokens
objectives: [energy_per_item, items_per_second]
config: mk2
machine:
  chip.tiles: [184, 184, 368, 368, 736, 736, 1472]
  tile.memory: [1792 KiB, 2560 KiB, 1024 KiB, 1664 KiB, 512 KiB, 832 KiB, 624 KiB]
  matrix.macs_f16: [32, 64, 128, 256]
  matrix.macs_mixed: [16, 32, 64, 128]
  matrix.macs_f32: [8, 16, 32, 64]
  matrix.depth_bytes: [32, 32, 32, 64]
  matrix.sum_bytes: [16, 32, 64, 64]
  matrix.weight_bytes_per_cycle: [8, 16, 32, 64]
  vector.bytes_per_issue: [8, 16, 32]
  exchange.bytes_per_cycle: [2, 4, 8, 16]
  chip.clock: [0.8 GHz, 1 GHz, 1.325 GHz, 1.6 GHz, 2 GHz]
tie:
  - [chip.tiles, tile.memory]
  - [matrix.macs_f16, matrix.macs_mixed, matrix.macs_f32, matrix.depth_bytes, matrix.sum_bytes,
     matrix.weight_bytes_per_cycle]
reuse_executables: true
limits: {area: 823 mm2, power: 300 W}
search: {points: 70}
