// Benches that only move data.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "support/error.hpp"
#include "tools/bench/bench.hpp"
#include "tools/bench/repeated.hpp"

namespace ipusim::bench {
namespace {

using tiles::Location;

/// Messages between tiles, each from a part of the array "sent" to a part of "received".
class Traffic {
 public:
  Traffic(const Machine& machine, int64_t messages, int64_t bytes) : machine_(machine) {
    constexpr int64_t most_messages = 1 << 22;
    constexpr int64_t most_bytes = int64_t{2} << 30;
    if (messages > most_messages || bytes > most_bytes / std::max<int64_t>(messages, 1)) {
      throw InputError("{} messages of {} bytes are beyond a bench's limits of {} messages and 2 GiB", messages, bytes,
                       most_messages);
    }
  }

  /// Room for so many bytes on a tile. Both return the offset in their array.
  int64_t source(Location location, int64_t bytes) { return add(sent_, location, bytes); }
  int64_t target(Location location, int64_t bytes) { return add(received_, location, bytes); }
  void send(int64_t from, int64_t to, int64_t bytes) { messages_.push_back({from, to, bytes}); }
  void send(Location from, Location to, int64_t bytes) { send(source(from, bytes), target(to, bytes), bytes); }

  Workload finish() {
    tiles::Program program(machine_, chips_);
    const HostTensor data = noise(sent_.bytes, 1);
    const tiles::Slice sent = program.variable("sent", data, sent_.mapping);
    const tiles::Slice received =
        program.variable("received", HostTensor::filled({DataType::uint8, {received_.bytes}}, 0), received_.mapping);
    std::vector<tiles::Copy> copies;
    double amount = 0;
    for (const Message& message : messages_) {
      copies.push_back({sent.part(message.from, message.bytes), received.part(message.to, message.bytes)});
      amount += static_cast<double>(message.bytes);
    }
    const auto check = [data, messages = std::move(messages_)](Engine& engine) {
      const HostTensor found = engine.read_tensor("received");
      return std::ranges::all_of(messages, [&](const Message& message) {
        return message.bytes == 0 ||
               std::memcmp(&found.bytes()[message.to], &data.bytes()[message.from], message.bytes) == 0;
      });
    };
    return {repeated(program, [&] { program.copy(copies); }), amount, false, check};
  }

 private:
  struct Array {
    std::vector<tiles::Stretch> mapping;
    int64_t bytes = 0;
  };

  struct Message {
    int64_t from, to, bytes;
  };

  int64_t add(Array& array, Location location, int64_t bytes) {
    chips_ = std::max(chips_, location.chip.value + 1);
    array.mapping.push_back({location, bytes});
    return (array.bytes += bytes) - bytes;
  }

  const Machine& machine_;
  uint32_t chips_ = 1;
  Array sent_;
  Array received_;
  std::vector<Message> messages_;
};

std::vector<Location> tiles_of(const Machine& machine, const Request& request) {
  const int64_t count = request.tiles != 0 ? request.tiles : machine.chip.tiles;
  if (count < 2) throw InputError("this bench needs two tiles or more");
  return first_tiles(machine, count);
}

/// Between tile 0 and each of the others.
Workload star(const Machine& machine, const Request& request, bool inward, bool same_data) {
  const std::vector<Location> all = tiles_of(machine, request);
  const int64_t others = std::ssize(all) - 1;
  const int64_t bytes = request.bytes;
  Traffic traffic(machine, others, bytes);
  const int64_t root =
      inward ? traffic.target(all[0], others * bytes) : traffic.source(all[0], same_data ? bytes : others * bytes);
  for (int64_t i = 0; i < others; ++i) {
    const int64_t at_root = root + (same_data ? 0 : i * bytes);
    traffic.send(inward ? traffic.source(all[i + 1], bytes) : at_root,
                 inward ? at_root : traffic.target(all[i + 1], bytes), bytes);
  }
  return traffic.finish();
}

}  // namespace

Workload transfer(const Machine& machine, const Request& request) {
  const int64_t count = request.loaded ? machine.chip.tiles : 1;
  Traffic traffic(machine, count, request.bytes);
  // One that does not exist stays as it is, to be refused.
  const auto after = [&](Location first, int64_t i) {
    return Location{first.chip, i == 0 ? first.tile : TileId{(first.tile.value + i) % count}};
  };
  for (int64_t i = 0; i < count; ++i) traffic.send(after(request.from, i), after(request.to, i), request.bytes);
  return traffic.finish();
}

Workload broadcast(const Machine& machine, const Request& request) { return star(machine, request, false, true); }
Workload gather(const Machine& machine, const Request& request) { return star(machine, request, true, false); }
Workload scatter(const Machine& machine, const Request& request) { return star(machine, request, false, false); }

Workload all_to_all(const Machine& machine, const Request& request) {
  const std::vector<Location> all = tiles_of(machine, request);
  const int64_t count = std::ssize(all);
  const int64_t row = (count - 1) * request.bytes;
  Traffic traffic(machine, count * (count - 1), request.bytes);
  for (const Location& location : all) {
    traffic.source(location, row);
    traffic.target(location, row);
  }
  // Message k of each tile goes to the tile k + 1 further on, so that no two meet at a port.
  for (int64_t from = 0; from < count; ++from) {
    for (int64_t k = 0; k + 1 < count; ++k)
      traffic.send(from * row + k * request.bytes, (from + k + 1) % count * row + k * request.bytes, request.bytes);
  }
  return traffic.finish();
}

Workload permute(const Machine& machine, const Request& request) {
  const std::vector<Location> all = tiles_of(machine, request);
  // Sattolo's shuffle gives one cycle, so no tile is its own partner.
  std::vector<Location> partners = all;
  std::mt19937_64 random(1);
  for (size_t i = all.size() - 1; i > 0; --i) std::swap(partners[i], partners[random() % i]);
  Traffic traffic(machine, std::ssize(all), request.bytes);
  for (size_t i = 0; i < all.size(); ++i) traffic.send(all[i], partners[i], request.bytes);
  return traffic.finish();
}

Workload link(const Machine& machine, const Request& request) {
  if (request.from.chip == request.to.chip) throw InputError("a link joins two different chips");
  Traffic traffic(machine, 2, request.bytes);
  for (const tiles::Stretch& share : spread_over(first_tiles(machine, machine.chip.tiles), request.bytes)) {
    const Location from{request.from.chip, share.location.tile};
    const Location to{request.to.chip, share.location.tile};
    traffic.send(from, to, share.elements);
    if (request.both_ways) traffic.send(to, from, share.elements);
  }
  return traffic.finish();
}

Workload host(const Machine& machine, const Request& request) {
  const auto mapping =
      spread_over(first_tiles(machine, std::min(ceil_div(request.bytes, 4), machine.chip.tiles)), request.bytes);
  if (mapping[0].elements > machine.tile.memory)
    throw InputError("{} bytes do not fit on a chip of '{}'", request.bytes, machine.name);
  const HostTensor data = noise(request.bytes, 1);
  const auto received = std::make_shared<std::vector<std::byte>>(request.bytes);
  const bool out = request.to_host;
  tiles::Program program(machine);
  const tiles::Slice array = program.variable("data", out ? data : HostTensor::filled(data.type(), 0), mapping);
  // With no depth, the tiles wait for each item, so the time is that of one whole transfer.
  return {.executable = repeated(
              program, [&] { out ? program.host_store("items", array, 0) : program.host_load("items", array, 0); }),
          .amount = static_cast<double>(request.bytes),
          .check =
              [=](Engine& engine) {
                const HostTensor held = engine.read_tensor("data");
                return std::memcmp(out ? received->data() : held.bytes().data(), data.bytes().data(),
                                   data.bytes().size()) == 0;
              },
          .connect =
              [=](Engine& engine) {
                out ? engine.connect("items", 0, ring_sink(*received))
                    : engine.connect("items", 0, ring_source(data.bytes()));
              }};
}

}  // namespace ipusim::bench
