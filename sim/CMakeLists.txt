# The core, its units, and the timing rules of exchange and links: plain C++.
add_library(ipusim_core
  chip/barrier.cpp
  chip/chip_health.cpp
  chip/exchange_schedule.cpp
  core/code_cache.cpp
  core/control_registers.cpp
  core/execution.cpp
  core/floating_point.cpp
  core/instruction.cpp
  core/interpreter.cpp
  core/outside_view.cpp
  core/tile_core.cpp
  core/translator/emitter.cpp
  core/translator/float_code.cpp
  core/translator/integer_code.cpp
  core/translator/listing.cpp
  core/translator/translation.cpp
  debug/disassembler.cpp
  debug/instruction_log.cpp
  links/packet_router.cpp
  units/conversion.cpp
  units/integer_checks.cpp
  units/matrix_kernels.cpp
  units/matrix_unit.cpp
  units/vector_kernels.cpp
  units/vector_unit.cpp)
target_link_libraries(ipusim_core PUBLIC ipusim_spec Boost::headers hwy::hwy PRIVATE asmjit::asmjit)
# Without fused multiply-add in hardware, these sets would be no quicker than the portable one.
target_compile_definitions(ipusim_core PUBLIC "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

# Virtual machines often predict no indirect jump at all, and these files' switches have only a few common cases.
set_source_files_properties(core/tile_core.cpp units/conversion.cpp units/matrix_kernels.cpp units/vector_unit.cpp
                            PROPERTIES COMPILE_FLAGS -fno-jump-tables)

add_subdirectory(rtl)

add_library(ipusim_model
  board/board_controller.cpp
  board/board_hardware.cpp
  chip/chip.cpp
  chip/exchange_fabric.cpp
  chip/exchange_port.cpp
  chip/external_transfers.cpp
  chip/sync_controller.cpp
  chip/tile.cpp
  fault_injector.cpp
  host_link/config_space.cpp
  host_link/dma_engine.cpp
  host_link/host_link.cpp
  host_link/msix.cpp
  host_link/protocol_monitor.cpp
  host_link/register_bank.cpp
  host_link/stream_engine.cpp
  host_link/streaming_memory.cpp
  host_link/traffic_log.cpp
  ipu.cpp
  links/link_network.cpp
  links/peers.cpp
  sequencer.cpp
  sequencer_rounds.cpp)
target_link_libraries(ipusim_model PUBLIC ipusim_rtl PkgConfig::systemc Boost::headers PRIVATE ipusim_board_firmware TBB::tbb PkgConfig::xxhash)

add_library(ipusim_server
  debug/gdb_channel.cpp
  debug/gdb_server.cpp
  debug/tile_debugger.cpp
  server/device_status.cpp
  server/listener.cpp
  server/management.cpp
  server/server.cpp
  server/session.cpp)
target_link_libraries(ipusim_server PUBLIC ipusim_model nlohmann_json::nlohmann_json)

add_executable(ipusim-device server/main.cpp)
target_link_libraries(ipusim-device PRIVATE ipusim_server TBB::tbb)
