chips: 2
topology: ladder
chip.tiles: 8
chip.clock: 1 GHz
chip.tiles_per_column: 92
chip.tiles_per_island: 4
tile.memory: 624 KiB
tile.workers: 6
tile.divide_issues: 4
vector.bytes_per_issue: 8
vector.start_issues: 2
vector.function_issues: 4
matrix.macs_f32: 16
matrix.macs_f16: 64
matrix.macs_mixed: 32
matrix.start_issues: 8
matrix.weight_bytes_per_cycle: 16
matrix.depth_bytes: 32
matrix.columns: 8
exchange.bytes_per_cycle: 4
exchange.base_cycles: 59
exchange.island_cycles: 2
exchange.column_cycles: 4
exchange.descriptor_cycles: 1
sync.base_cycles: 28
sync.column_cycles: 4
sync.hop_latency: 60 ns
host.latency: 8.81 us
host.rate_in: 3.3 GB/s
host.rate_out: 3.76 GB/s
host.chips_per_link: 4
link.board_rate: 32 GB/s
link.rail_rate: 32 GB/s
link.entry_latency: 306 ns
link.board_latency: 208 ns
link.rail_latency: 97 ns
link.packet_bytes: 512
link.header_bytes: 92
link.packet_cycles: 0
link.max_retries: 8
link.training_time: 20 us
link.group_chips: 64
link.gateway_rate: 12.5 GB/s
link.gateway_latency: 1 us
streaming_memory.size: 64 GiB
streaming_memory.rate: 20 GB/s
streaming_memory.latency: 1 us
streaming_memory.burst_bytes: 64
board.clock: 100 MHz
board.reset_time: 10 us
board.watchdog: 1 ms
