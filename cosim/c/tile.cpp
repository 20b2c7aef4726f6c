// The functions of ipusim_cosim.h for a tile as a reference model.

#include <algorithm>
#include <cstring>

#include "cosim/c/failures.hpp"
#include "cosim/c/ipusim_cosim.h"
#include "sim/core/lone_tile.hpp"
#include "spec/console_records.hpp"
#include "spec/elf_file.hpp"
#include "spec/machine/reader.hpp"

using namespace ipusim;
using cosim::given;
using cosim::guarded;

struct ipusim_tile : sim::LoneTile {
  using LoneTile::LoneTile;

  void start(uint32_t pc) {
    core().start(TileAddress{pc});
    order = 0;
    has_halted = false;
  }

  sim::Context& context() { return *core().live_context(core().context_number()); }

  uint32_t& register_of(uint32_t number) {
    constexpr uint32_t pc = 32;
    if (number > 2 * pc) throw InputError("there is no register {}; use 0 to {}", number, 2 * pc);
    return number < pc ? context().x[number] : number == pc ? context().pc : context().f[number - pc - 1];
  }

  void check(uint32_t address, uint32_t bytes) {
    if (!core().memory().contains(address, bytes))
      throw InputError("{} bytes at {:#x} are not all in tile memory, which is from {:#x} to {:#x}", bytes, address,
                       isa::memory_base, isa::memory_base + core().memory().size() - 1);
  }

  ipusim_rvfi step();

  uint64_t order = 0;
  bool has_halted = false;
  std::string console, console_given;
};

ipusim_rvfi ipusim_tile::step() {
  if (has_halted) throw InputError("the tile has halted; load a program or start it again");
  sim::TileCore& tile = core();
  const uint32_t pc = context().pc;
  ipusim_rvfi record{.order = order++,
                     .cycle = static_cast<uint64_t>(tile.context_clock().value),
                     .pc_rdata = pc,
                     .pc_wdata = pc,
                     .context = tile.context_number()};
  if (tile.memory().contains(pc, sizeof(record.insn)))
    std::memcpy(&record.insn, tile.memory().readable(pc, sizeof(record.insn)), sizeof(record.insn));
  try {
    const blocks::Retirement retired = tile.step();
    static_assert(offsetof(ipusim_rvfi, context) - offsetof(ipusim_rvfi, pc_rdata) ==
                  sizeof(retired) - sizeof(retired.insn));
    std::memcpy(reinterpret_cast<std::byte*>(&record) + offsetof(ipusim_rvfi, pc_rdata),
                reinterpret_cast<const std::byte*>(&retired) + sizeof(retired.insn),
                sizeof(retired) - sizeof(retired.insn));
  } catch (const sim::Trap& trap) {
    cosim::last_error = fmt::format("{} ({:#x}) at pc {:#x}", describe(trap.fault.cause).name, trap.fault.value, pc);
    record.trap = record.halt = 1;
  }
  for_each_console_record(std::exchange(tile.console(), {}),
                          [&](uint32_t /*file*/, std::string_view text) { console += text; });
  if (tile.last_stop() == sim::Stop::sync || tile.last_stop() == sim::Stop::skip) {
    record.sync = 1;
    tile.take_turn({.budget = 0, .release = tile.clock()});
  } else if (tile.last_stop() == sim::Stop::exited) {
    record.halt = 1;
    record.exit_code = tile.exit_code();
  }
  has_halted = record.halt != 0;
  return record;
}

const char* ipusim_cosim_error() { return cosim::last_error.c_str(); }

ipusim_tile* ipusim_tile_open(const char* machine) {
  return guarded<ipusim_tile*>(nullptr, [&] {
    auto tile = std::make_unique<ipusim_tile>(load_machine(given(machine, "machine")));
    tile->start(isa::memory_base);
    return tile.release();
  });
}

void ipusim_tile_close(ipusim_tile* tile) { delete tile; }

int ipusim_tile_load(ipusim_tile* tile, const char* path) {
  return guarded(-1, [&] {
    const ElfFile program = ElfFile::read(given(path, "path"));
    program.check_fits(given(tile, "tile")->machine().tile.memory, "tile memory");
    const std::span<std::byte> memory = tile->core().memory().bytes();
    std::ranges::fill(memory, std::byte{});
    for (const ElfFile::Segment& segment : program.segments)
      std::ranges::copy(segment.content.bytes(), memory.subspan(segment.address.value - isa::memory_base).begin());
    tile->start(program.entry.value);
    return 0;
  });
}

int ipusim_tile_start(ipusim_tile* tile, uint32_t pc) {
  return guarded(-1, [&] {
    given(tile, "tile")->start(pc);
    return 0;
  });
}

int ipusim_tile_step(ipusim_tile* tile, ipusim_rvfi* record) {
  return guarded(-1, [&] {
    // A simulator aligns a packed structure only to its words.
    void* const place = given(record, "record");
    const ipusim_rvfi found = given(tile, "tile")->step();
    std::memcpy(place, &found, sizeof(found));
    return 0;
  });
}

int ipusim_tile_read(ipusim_tile* tile, uint32_t address, void* data, uint32_t bytes) {
  return guarded(-1, [&] {
    given(tile, "tile")->check(address, bytes);
    std::memcpy(given(data, "data"), tile->core().memory().readable(address, bytes), bytes);
    return 0;
  });
}

int ipusim_tile_write(ipusim_tile* tile, uint32_t address, const void* data, uint32_t bytes) {
  return guarded(-1, [&] {
    given(tile, "tile")->check(address, bytes);
    std::memcpy(tile->core().memory().writable(address, bytes), given(data, "data"), bytes);
    return 0;
  });
}

int ipusim_tile_get_register(ipusim_tile* tile, uint32_t number, uint32_t* value) {
  return guarded(-1, [&] {
    *given(value, "value") = given(tile, "tile")->register_of(number);
    return 0;
  });
}

int ipusim_tile_set_register(ipusim_tile* tile, uint32_t number, uint32_t value) {
  return guarded(-1, [&] {
    given(tile, "tile")->register_of(number) = number == 0 ? 0 : value;
    return 0;
  });
}

const char* ipusim_tile_console(ipusim_tile* tile) {
  return guarded<const char*>(nullptr, [&] {
    tile->console_given = std::exchange(given(tile, "tile")->console, {});
    return tile->console_given.c_str();
  });
}

int ipusim_tile_console_bytes(ipusim_tile* tile) {
  return guarded(-1, [&] { return static_cast<int>(given(tile, "tile")->console_given.size()); });
}
