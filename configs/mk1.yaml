# Colossus Mk1 (GC2). Latencies, broadcasts and the host link follow Jia et al., arXiv 1912.03413.
extends: mk2
chip:
  tiles: 1216                   # published
  clock: 1.6 GHz                # published
  tiles_per_column: 76          # derived: 16 columns
  tiles_per_island: 4           # derived: 59 to 95 cycles in steps of 2 make 19 islands
tile:
  memory: 256 KiB               # published
matrix:
  macs_f32: 8                   # derived
  macs_f16: 32                  # derived
  macs_mixed: 32                # assumed
  weight_bytes_per_cycle: 8     # PopLibs' estimate
exchange:
  broadcast_factor: 2           # published: 8 bytes a cycle for each receiver
  broadcast_tiles: 4            # published
  base_cycles: 59               # published
  island_cycles: 2              # published
  column_cycles: 4              # derived: about 157 cycles between the farthest columns
sync:
  base_cycles: 28               # fitted
  island_cycles: 2              # assumed: as the exchange's
  column_cycles: 2              # fitted
  hop_latency: 15 ns            # assumed, as on Mk2
host:
  latency: 8.81 us              # published
  rate_in: 5.86 GB/s            # published
  rate_out: 5.86 GB/s           # assumed
  chips_per_link: 1             # published: each chip has its own PCIe link
link:
  board_rate: 64 GB/s           # derived: two pairs of links
  entry_latency: 310 ns         # fitted
  board_latency: 250 ns         # fitted
  rail_latency: 146 ns          # fitted
  packet_bytes: 256             # fitted
  header_bytes: 46              # fitted: all that a packet costs a link besides its data
  packet_interval: 1.46 ns      # fitted
  credits: 192                  # fitted
# No energy or area of Mk1 is known to the model, so these are what its sizes would cost in Mk2's process.
energy:
  clock: 1.6 GHz                # assumed
