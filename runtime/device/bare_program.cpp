#include "runtime/device/bare_program.hpp"

#include <chrono>

#include "runtime/device/console.hpp"
#include "runtime/device/dma_queue.hpp"
#include "runtime/device/fault_report.hpp"
#include "support/error.hpp"

namespace ipusim {
namespace {

void check_fit(const Machine& machine, const ElfFile& program, uint32_t tiles) {
  if (tiles == 0 || tiles > machine.chip.tiles) {
    throw InputError("cannot run on {} tiles: a chip of '{}' has {}", tiles, machine.name, machine.chip.tiles);
  }
  program.check_fits(machine.tile.memory, "tile memory");
}

}  // namespace

BareResult run_bare_program(Device& device, const ElfFile& program, const BareRun& run) {
  check_fit(device.machine(), program, run.tiles);
  Device::Lease lease(device);
  lease.move_in(nullptr);
  driver::Driver& driver = device.driver();
  device.check(driver.reset());
  DmaQueue dma(device);
  for (const ElfFile::Segment& segment : program.segments) {
    dma.write({DmaKind::to_tiles, {}, {}, segment.address.value, run.tiles}, segment.content.bytes());
  }
  dma.flush();

  const auto began = std::chrono::steady_clock::now();
  device.check(driver.start({.tiles = run.tiles, .entry = program.entry, .run = {.limit = run.limit}}));
  BareResult result;
  for (auto state = DeviceState::running; state != DeviceState::halted;) {
    uint64_t events = 0;
    device.check(driver.wait(events));
    device.check(driver.state(state));
    result.wall_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
    // Every access waits for a turn of the tiles, so while they run only the first console is read, unless one is full.
    const bool all = state != DeviceState::running || (events & reg::interrupts_console) != 0;
    drain_consoles(device, dma, all ? run.tiles : 1, [&](ChipId, TileId tile, int file, std::string_view text) {
      if (run.output) run.output(tile, file, text);
    });
    if (state == DeviceState::faulted) throw_fault(device, {program.symbols});

    RunCounters counters = result.counters;
    RunCounters latest;
    device.check(driver.counters(latest));
    counters += latest;
    if (run.progress) run.progress(counters);
    if (state != DeviceState::running) result.counters = counters;
    if (state != DeviceState::at_host_sync) continue;
    const Cycles left = std::max(run.limit - counters.total(), Cycles{1});
    device.check(driver.release({.limit = run.limit == Cycles{} ? Cycles{} : left}));
  }
  for (uint32_t tile = 0; tile < run.tiles; ++tile) {
    uint8_t code = 0;
    device.check(driver.exit_code({}, TileId{tile}, code));
    result.exit_codes.push_back(code);
  }
  return result;
}

}  // namespace ipusim
