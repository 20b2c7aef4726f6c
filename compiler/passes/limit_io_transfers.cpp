#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "compiler/graph/scopes.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {

std::vector<std::string> limit_io_transfers(Module& module, const Machine& machine, uint32_t io_tiles) {
  // This much of an I/O tile is left for firmware, commands and descriptors.
  constexpr int64_t reserved_bytes = 28 << 10;
  const int64_t room = machine.tile.memory - std::min(reserved_bytes, machine.tile.memory / 2);

  // An item is held twice: where the host link puts or finds it, and where it waits for the other set of tiles.
  std::multimap<int64_t, uint32_t> streams_by_size;
  std::vector<std::vector<NodeId>> transfers(module.streams.size());
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (!node.directives.io_tiles || (node.as<HostLoad>() == nullptr && node.as<HostStore>() == nullptr)) continue;
    const uint32_t stream = access_of(node).value().resource.index;
    const int64_t bytes = 2 * ceil_div(module.streams[stream].device_type().bytes(), int64_t{io_tiles});
    if (transfers[stream].empty()) streams_by_size.emplace(bytes, stream);
    transfers[stream].push_back(id);
  }

  std::vector<std::string> notes;
  std::map<int32_t, int64_t> used_on_chip;
  for (const auto& [bytes, stream] : streams_by_size) {
    int64_t& used = used_on_chip[module.nodes[transfers[stream].front()].chip()];
    if (used + bytes <= room) {
      used += bytes;
      continue;
    }
    for (const NodeId id : transfers[stream]) module.nodes[id].directives.io_tiles = false;
    notes.push_back(
        fmt::format("'{}' needs {} KiB on each of the {} I/O tiles, which have {} KiB free, so it bypasses them",
                    module.streams[stream].name, ceil_div(bytes, 1024), io_tiles, (room - used) / 1024));
  }
  return notes;
}

}  // namespace ipusim::compiler
