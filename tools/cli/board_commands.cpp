// The subcommands that take a device, and work through its board controller.

#include <nlohmann/json.hpp>

#include "runtime/device/board.hpp"
#include "spec/machine/quantity.hpp"
#include "tools/cli/bring_up_commands.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/running_devices.hpp"
#include "tools/cli/target.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::cli {

int execute(const ResetCommand& command, const DeviceOptions& options, bool json) {
  if (command.force) the_running_device(options, 0).evict();
  // Attaching is a full reset.
  const std::shared_ptr<Device> device = Target(options).device(1);
  const Machine& machine = device->machine();
  const Board::Identity board = Board(*device).identity();
  const size_t links = links_of(machine).size();
  if (json) {
    set_json_result({{"chips", machine.chips},
                     {"links", links},
                     {"firmware_version", board.firmware_version},
                     {"chip_clock", board.chip_clock},
                     {"board_clock", board.board_clock}});
  } else {
    fmt::print("chips reset     {}, at {}\nlinks trained   {}\ncontroller      firmware version {}, at {}\n",
               machine.chips, format_quantity(board.chip_clock, Dimension::frequency), links, board.firmware_version,
               format_quantity(board.board_clock, Dimension::frequency));
  }
  return 0;
}

int execute(const MemtestCommand& /*command*/, const DeviceOptions& options, bool json) {
  const std::shared_ptr<Device> device = Target(options).device(1);
  const Machine& machine = device->machine();
  Progress progress;
  Json cells = Json::array();
  for (ChipId chip; chip.value < machine.chips; ++chip.value) {
    progress.show("testing chip {} of {}", chip.value + 1, machine.chips);
    const std::vector<Board::BadCell> found = Board(*device).test_memory(chip);
    progress.clear();
    for (const auto& [tile, address] : found) {
      cells.push_back({{"chip", chip.value}, {"tile", tile.value}, {"address", address.value}});
      if (!json) fmt::print("tile {}:{} has a bad cell at {:#x}\n", chip.value, tile.value, address.value);
    }
    if (!json)
      fmt::print("chip {}: {} of {} tiles passed\n", chip.value, machine.chip.tiles - std::ssize(found),
                 machine.chip.tiles);
  }
  const int64_t tiles = machine.chips * machine.chip.tiles;
  if (json)
    set_json_result(
        {{"tiles", tiles}, {"bytes", tiles * machine.tile.memory}, {"failed", cells.size()}, {"bad_cells", cells}});
  if (!cells.empty()) throw ApplicationError("{} of {} tiles failed the memory test", cells.size(), tiles);
  return 0;
}

int execute(const LinktestCommand& command, const DeviceOptions& options, bool json) {
  const std::shared_ptr<Device> device = Target(options).device(2);
  const Machine& machine = device->machine();
  Board board(*device);
  Json links = Json::array();
  int failed = 0;
  for (uint32_t index = 0, count = links_of(machine).size(); index < count; ++index) {
    const auto [time, retries] = board.test_link(index, command.packets);
    const Board::LinkStatus link = board.link(index);
    const bool up = link.state == LinkState::up;
    const double rate =
        up ? static_cast<double>(command.packets * machine.link.packet_bytes) / machine.seconds(time) : 0;
    failed += !up || retries > 0 ? 1 : 0;
    links.push_back({{"chips", {link.chips.low.value, link.chips.high.value}},
                     {"state", describe(link.state).name},
                     {"retries", retries},
                     {"bytes_per_second", rate}});
    if (!json)
      fmt::print("link {}-{}: {}, {:.1f} GB/s each way, {} retries\n", link.chips.low.value, link.chips.high.value,
                 describe(link.state).name, rate / 1e9, retries);
  }
  if (json) set_json_result({{"failed", failed}, {"links", links}});
  if (!json && links.empty()) fmt::print("a machine of one chip has no link\n");
  if (failed > 0) throw ApplicationError("{} of {} links had errors", failed, links.size());
  return 0;
}

}  // namespace ipusim::cli
