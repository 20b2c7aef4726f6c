#include "runtime/device/bare_program.hpp"

#include <chrono>

#include "runtime/device/checkpoint_file.hpp"
#include "runtime/device/console.hpp"
#include "runtime/device/dma_queue.hpp"
#include "runtime/device/fault_report.hpp"
#include "runtime/device/loader.hpp"
#include "runtime/executable/executable_format.hpp"
#include "support/error.hpp"

namespace ipusim {
namespace {

void check_fit(const Machine& machine, const ElfFile& program, uint32_t tiles) {
  if (tiles == 0 || tiles > machine.chip.tiles) {
    throw InputError("cannot run on {} tiles: a chip of '{}' has {}", tiles, machine.name, machine.chip.tiles);
  }
  program.check_fits(machine.tile.memory, "tile memory");
}

/// What the host has had of a run so far.
struct BareHistory {
  struct Text {
    TileId tile;
    int32_t file = 0;
    std::string text;

    void archive(Archive& archive) { archive(tile, file, text); }
  };

  /// Of the parts of the run that have ended at host syncs.
  RunCounters counters;
  /// It is kept only until a checkpoint has been saved.
  std::vector<Text> output;

  void archive(Archive& archive) {
    checkpoint::archive_counters(archive, counters);
    archive(output);
  }
};

void load(Device& device, DmaQueue& dma, const ElfFile& program, uint32_t tiles) {
  for (const ElfFile::Segment& segment : program.segments) {
    // The memory holds zeros already, but to the checks those are not written.
    const size_t size = device.is_checking() ? segment.bytes : segment.content.size();
    const std::span<std::byte> place = dma.write({DmaKind::to_tiles, {}, {}, segment.address.value, tiles}, size);
    std::fill(std::ranges::copy(segment.content.bytes(), place.begin()).out, place.end(), std::byte{});
  }
  dma.flush();
}

}  // namespace

BareResult run_bare_program(Device& device, const ElfFile& program, const BareRun& run) {
  check_fit(device.machine(), program, run.tiles);
  checkpoint::check_possible(device, run.checkpoints);
  BareHistory history;
  const checkpoint::HostState host{format::checksum(program.content.bytes()) + run.tiles,
                                   [&](Archive& archive) { archive(history); }};
  std::optional<checkpoint::Restorer> restorer;
  if (!run.checkpoints.restore.empty()) restorer.emplace(run.checkpoints.restore, device.machine(), host);

  Device::Lease lease(device);
  lease.move_in(nullptr);
  driver::Driver& driver = device.driver();
  device.check(driver.reset());
  set_checking(device, device.is_checking(), {}, {});
  DmaQueue dma(device);
  if (!restorer) load(device, dma, program, run.tiles);

  bool wants_checkpoint = !run.checkpoints.save.empty();
  // The device counts a limit and a pause from the last host sync.
  const auto prepare_part = [&] {
    const Cycles past = history.counters.total();
    device.check(driver.set_pause(wants_checkpoint ? std::max(run.checkpoints.at - past, Cycles{}) : Cycles{-1}));
    return run.limit == Cycles{} ? Cycles{} : std::max(run.limit - past, Cycles{1});
  };
  const auto began = std::chrono::steady_clock::now();
  if (const Cycles limit = prepare_part(); restorer) {
    std::move(*restorer).start(device, dma, limit);
  } else {
    device.check(driver.start({.tiles = run.tiles, .entry = program.entry, .run = {.limit = limit}}));
  }
  for (const auto& [tile, file, text] : history.output) {
    if (run.output) run.output(tile, file, text);
  }

  BareResult result;
  for (auto state = DeviceState::running; state != DeviceState::halted;) {
    uint64_t events = 0;
    device.check(driver.wait(events));
    device.check(driver.state(state));
    result.wall_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
    // Every access waits for a turn of the tiles, so while they run only the first console is read, unless one is full.
    const bool all = state != DeviceState::running || (events & reg::interrupts_console) != 0;
    drain_consoles(device, dma, all ? run.tiles : 1, [&](ChipId, TileId tile, int file, std::string_view text) {
      if (wants_checkpoint) history.output.push_back({tile, file, std::string(text)});
      if (run.output) run.output(tile, file, text);
    });
    if (state == DeviceState::faulted) throw_fault(device, {program.symbols, nullptr, program.content.bytes()});
    if (state == DeviceState::paused) {
      checkpoint::save_and_resume(device, dma, run.checkpoints, host);
      wants_checkpoint = false;
      continue;
    }

    device.check(driver.counters(result.counters));
    result.counters += history.counters;
    if (run.progress) run.progress(result.counters);
    if (state != DeviceState::at_host_sync) continue;
    history.counters = result.counters;
    device.check(driver.release({.limit = prepare_part()}));
  }
  for (uint32_t tile = 0; tile < run.tiles; ++tile) {
    uint8_t code = 0;
    device.check(driver.exit_code({}, TileId{tile}, code));
    result.exit_codes.push_back(code);
  }
  return result;
}

}  // namespace ipusim
