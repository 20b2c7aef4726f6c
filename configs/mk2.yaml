# Colossus Mk2 (GC200). Every other machine starts from this one.
# Figures are marked: published, derived (arithmetic on published figures), fitted (to measurements; see
# docs/accuracy.md) or assumed.
topology: ladder
chip:
  tiles: 1472                   # published
  clock: 1.325 GHz              # published
  tiles_per_column: 92          # assumed: 16 columns, as on Mk1
  tiles_per_island: 4           # assumed, as on Mk1
tile:
  memory: 624 KiB               # published
  workers: 6                    # published
  divide_issues: 4              # published as 3 to 5 for fp32; assumed for integers
vector:
  bytes_per_issue: 8            # published: 2 fp32 or 4 fp16 lanes
  start_issues: 2               # derived from PopLibs' estimate of 11 cycles
  function_issues: 4            # published as 3 to 5 for divide, square root, exp and tanh
  half_function_issues: 2       # assumed: two fp16 lanes an issue
matrix:
  macs_f32: 16                  # derived
  macs_f16: 64                  # derived
  macs_mixed: 32                # derived from PopLibs: fp16 products with fp32 sums
  macs_bf16: 0                  # published: no IPU has bfloat16 products
  macs_fp8: 0                   # published: only the C600 has fp8
  macs_int8: 0                  # published: no IPU has integer products
  macs_int4: 0                  # published
  start_issues: 8               # derived from PopLibs' estimate of 50 cycles
  weight_bytes_per_cycle: 16    # PopLibs' estimate
  depth_bytes: 32               # published: a block has 16 fp16 or 8 fp32 input channels
  columns: 8                    # assumed
  sum_bytes: 32                 # published: a block has 16 fp16 or 8 fp32 output channels
  launch_issues: 1              # fitted: with block_issues, to a vertex of one block on Bow
  block_issues: 37              # fitted, to the products
  line_issues: 12               # assumed: the time of two rows to drain and fill, and four scalar instructions
  few_taps: 4                   # published
  few_channels: 4               # published
  few_sum_bytes: 8              # published: 4 fp16 or 2 fp32 output channels
exchange:
  bytes_per_cycle: 4            # published
  broadcast_factor: 2           # assumed, as measured on Mk1: 8 bytes a cycle
  broadcast_tiles: 4            # assumed, as measured on Mk1
  base_cycles: 59               # assumed, as on Mk1
  island_cycles: 2              # assumed, as on Mk1
  column_cycles: 4              # assumed, as on Mk1
  descriptor_cycles: 1          # assumed
sync:
  base_cycles: 76               # derived: a sync of the whole chip is published as about 150 cycles
  island_cycles: 2              # assumed, as on Mk1
  column_cycles: 2              # assumed, as fitted on Mk1
  hop_latency: 15 ns            # published
host:
  latency: 8.81 us              # assumed, as on Mk1
  rate_in: 3.3 GB/s             # published
  rate_out: 3.76 GB/s           # published
  chips_per_link: 4             # published: a gateway serves four chips. That they share these rates is assumed.
link:
  board_rate: 32 GB/s           # derived
  rail_rate: 32 GB/s            # derived
  entry_latency: 310 ns         # assumed, as fitted on Mk1
  board_latency: 250 ns         # assumed, as fitted on Mk1
  rail_latency: 146 ns          # assumed, as fitted on Mk1
  packet_bytes: 256             # assumed, as fitted on Mk1
  header_bytes: 46              # assumed, as fitted on Mk1
  packet_cycles: 0              # assumed
  packet_interval: 1.46 ns      # assumed, as fitted on Mk1
  credits: 192                  # assumed, as fitted on Mk1
  max_retries: 8                # assumed
  training_time: 20 us          # assumed
  group_chips: 64               # assumed: one group
  gateway_rate: 12.5 GB/s       # assumed: 100 Gb/s
  gateway_latency: 1 us         # assumed
streaming_memory:
  size: 64 GiB                  # published as up to 256 GB for four chips
  rate: 20 GB/s                 # assumed
  latency: 1 us                 # assumed
  burst_bytes: 64               # assumed
board:
  clock: 100 MHz                # assumed
  reset_time: 10 us             # assumed
  watchdog: 1 ms                # assumed
# The rest is what work and silicon cost. docs/energy.md says how each coefficient scales, and how far to trust it.
# Energies are for worst-case data, on this machine's sizes.
energy:
  activity: 0.6                 # derived: real data is published as taking a third to a half less than the worst
  clock: 1.325 GHz              # published: the energies below hold at this clock
  voltage_slope: 0.4            # assumed: 10% more clock needs 4% more voltage
  mac_f16: 1.48 pJ              # derived: 57% of the published 1.3 pJ a flop
  mac_mixed: 1.48 pJ            # fitted, to the published 1.75 pJ a flop
  mac_f32: 2.4 pJ               # fitted, to the published 3.3 pJ a flop
  mac_bf16: 1.3 pJ              # assumed
  mac_fp8: 0.7 pJ               # assumed
  mac_int8: 1.2 pJ              # assumed
  mac_int4: 0.9 pJ              # assumed
  vector_word: 2.4 pJ           # assumed, as a multiply-add of float32
  vector_half: 1.2 pJ           # assumed
  vector_function: 9.6 pJ       # assumed: four issues
  instruction: 2 pJ             # assumed: beyond what an empty loop takes
  tile_cycle: 17 pJ             # fitted, to the 12% that an empty loop takes too
  sram_byte: 1.8 pJ             # fitted, to the 31% of memory and transport
  fabric_byte: 0.5 pJ           # assumed
  fabric_island: 0.2 pJ         # assumed: 0.6 mm of wire, at 40 fJ a bit and millimetre
  fabric_column: 0.5 pJ         # assumed: 1.6 mm of it
  link_byte: 40 pJ              # assumed: 5 pJ a bit, for each hop
  host_byte: 60 pJ              # assumed
  streaming_memory_byte: 150 pJ # assumed: DDR4
power:
  idle: 23.5 W                  # published as 21 to 26 W, for a chip that only runs a link test
  limit: 300 W                  # published
area:
  tiles_per_spare: 23           # published: one tile in 24 is a spare
  memory: 0.4308 mm2            # derived, for each MiB: 49% of the published 823 mm2
  core: 41800 um2               # this and the next six are fitted to the 26% of tile logic; their split is assumed
  worker: 3480 um2              # assumed
  vector_byte: 2610 um2         # assumed
  mac: 580 um2                  # assumed
  further_format: 0.1           # assumed
  weight_byte: 14 um2           # assumed
  load_byte: 250 um2            # assumed
  exchange_byte: 12056 um2      # derived: 9% of the die
  link: 0.5 mm2                 # assumed, for each GB/s
  fixed: 83.777 mm2             # fitted: with the links, the other 16%
