#include "sim/rtl/core_port.hpp"

#include <fmt/format.h>

#include <bit>
#include <cstring>

#include "spec/isa/encoding.hpp"

namespace ipusim::rtl {
namespace {

using blocks::Retirement;

/// The code that sets the registers lies below tile memory, where no program is.
constexpr uint32_t loader_address = isa::memory_base - 0x1000;
constexpr uint32_t last_register = 31;
/// A store must reach the memory port within so many clocks of its retirement, before or after.
constexpr int64_t most_unmatched_clocks = 1024;

}  // namespace

CorePort::CorePort(DesignBench& bench) : bench_(bench) {
  if (bench.optional_pin("imem_valid", false)) fetch_ = memory_pins("imem_");
  if (bench.optional_pin("pcpi_valid", false)) {
    coprocessor_ = {bench.output("pcpi_valid", 1), bench.output("pcpi_insn", 32), bench.input("pcpi_ready", 1),
                    bench.input("pcpi_wait", 1),   bench.input("pcpi_wr", 1),     bench.input("pcpi_rd", 32)};
  }
  // The model takes the tile's interrupts, so the core's own input stays low.
  bench.optional_pin("irq", true);
  const auto add = [&](uint32_t Retirement::*field, const std::string& name, uint32_t width) {
    fields_.emplace_back(field, bench.output("rvfi_" + name, width));
  };
  add(&Retirement::insn, "insn", 32);
  add(&Retirement::pc_rdata, "pc_rdata", 32);
  add(&Retirement::pc_wdata, "pc_wdata", 32);
  add(&Retirement::rs1_addr, "rs1_addr", 5);
  add(&Retirement::rs1_rdata, "rs1_rdata", 32);
  add(&Retirement::rs2_addr, "rs2_addr", 5);
  add(&Retirement::rs2_rdata, "rs2_rdata", 32);
  add(&Retirement::rd_addr, "rd_addr", 5);
  add(&Retirement::rd_wdata, "rd_wdata", 32);
  add(&Retirement::mem_addr, "mem_addr", 32);
  add(&Retirement::mem_rmask, "mem_rmask", 4);
  add(&Retirement::mem_wmask, "mem_wmask", 4);
  add(&Retirement::mem_rdata, "mem_rdata", 32);
  add(&Retirement::mem_wdata, "mem_wdata", 32);
  bench.reset("clk", "resetn", false);
}

CorePort::MemoryPins CorePort::memory_pins(const std::string& prefix) const {
  return {bench_.output(prefix + "valid", 1), bench_.input(prefix + "ready", 1), bench_.output(prefix + "addr", 32),
          bench_.input(prefix + "rdata", 32)};
}

void CorePort::load(const sim::TileMemory& memory, const Registers& registers, uint32_t pc) {
  bench_.reset("clk", "resetn", false);
  last_order_.reset();
  boot_address_.reset();
  written_.clear();
  retired_.clear();
  unmatched_clocks_ = 0;

  boot_code_ = {isa::encode_lui(last_register, loader_address), isa::encode_jalr(0, last_register, 0)};
  loader_.clear();
  for (uint32_t number = 1; number <= last_register; ++number) {
    const auto pair = isa::encode_constant(number, registers[number]);
    loader_.insert(loader_.end(), pair.begin(), pair.end());
  }
  const uint32_t distance = pc - (loader_address + 4 * static_cast<uint32_t>(loader_.size()));
  if (distance >= 1 << 20) bench_.fail(fmt::format("it cannot be started at {:#x}, beyond the first MiB", pc));
  loader_.push_back(isa::encode_jal(0, static_cast<int32_t>(distance)));

  const auto expect = [&](uint32_t word) {
    const std::optional<Retired> retired = run(memory, word, false);
    if (!retired || retired->insn != word || retired->trap)
      bench_.fail(fmt::format("after a reset, it does not retire the instruction {:#010x} that sets it up", word));
    return *retired;
  };
  for (const uint32_t word : boot_code_) expect(word);
  boot_code_.clear();
  for (size_t index = 0; index + 1 < loader_.size(); ++index) {
    const uint32_t wanted = registers[1 + index / 2], found = expect(loader_[index]).rd_wdata;
    if (index % 2 == 1 && found != wanted)
      throw Mismatch("mismatch: after a reset, the lui and addi that set x{} to {:#x} give {:#x}", 1 + index / 2,
                     wanted, found);
  }
  expect(loader_.back());
  loader_.clear();
}

uint32_t CorePort::read_word(const sim::TileMemory& memory, uint32_t address) {
  address -= address % 4;
  if (!boot_address_) boot_address_ = address;
  if (const uint32_t index = (address - *boot_address_) / 4; index < boot_code_.size()) return boot_code_[index];
  if (const uint32_t index = (address - loader_address) / 4; index < loader_.size()) return loader_[index];
  // A core may fetch ahead, beyond the memory.
  std::array<std::byte, 4> word{};
  if (memory.contains(address, 4)) std::memcpy(word.data(), memory.readable({address, address + 4}), word.size());
  for (const Store& store : written_) {
    if (store.address - address < word.size()) word[store.address - address] = store.value;
  }
  return std::bit_cast<uint32_t>(word);
}

void CorePort::serve_memory(const sim::TileMemory& memory) {
  for (const MemoryPins* port : {fetch_ ? &*fetch_ : nullptr, &data_}) {
    if (port == nullptr || !port->valid.high() || bench_.stall()) continue;
    port->ready.set(1);
    const auto address = static_cast<uint32_t>(port->address.get());
    const uint64_t strobes = port == &data_ ? strobes_.get() : 0;
    if (strobes == 0) port->read_data.set(read_word(memory, address));
    for (uint32_t lane = 0; lane < 4; ++lane) {
      if ((strobes >> lane & 1) != 0) written_.push_back({address - address % 4 + lane, write_data_.bytes[lane]});
    }
  }
  match_stores();
  const bool is_held_up = data_.valid.high() && !data_.ready.high();
  if (!is_held_up && written_.size() + retired_.size() > 0 && ++unmatched_clocks_ > most_unmatched_clocks)
    refuse_unmatched();
}

void CorePort::finish_stores(const sim::TileMemory& memory, bool stops) {
  while (!retired_.empty()) {
    bench_.settle();
    serve_memory(memory);
    bench_.settle();
    end_clock();
  }
  if (stops && !written_.empty()) refuse_unmatched();
}

void CorePort::refuse_unmatched() const {
  const Store& store = written_.empty() ? retired_.front() : written_.front();
  throw Mismatch("mismatch: {} {:#04x} at {:#x}, {}",
                 written_.empty() ? "a store has retired with" : "its memory port writes",
                 std::to_integer<int>(store.value), store.address,
                 written_.empty() ? "which its memory port does not write" : "and no such store retires");
}

void CorePort::expect_store(uint32_t address, std::byte value) {
  retired_.push_back({address, value});
  match_stores();
}

void CorePort::match_stores() {
  for (; !written_.empty() && !retired_.empty(); written_.pop_front(), retired_.pop_front()) {
    unmatched_clocks_ = 0;
    const Store &found = written_.front(), &wanted = retired_.front();
    if (found.address == wanted.address && found.value == wanted.value) continue;
    throw Mismatch("mismatch: its memory port writes {:#04x} at {:#x}, and the store is of {:#04x} at {:#x}",
                   std::to_integer<int>(found.value), found.address, std::to_integer<int>(wanted.value),
                   wanted.address);
  }
}

std::optional<CorePort::Retired> CorePort::retirement() {
  if (!retires_.high()) return std::nullopt;
  const uint64_t order = order_.get();
  if (last_order_ && order != *last_order_ + 1)
    bench_.fail(fmt::format("rvfi_order is {} after {}", order, *last_order_));
  last_order_ = order;
  Retired retired;
  retired.trap = traps_.high();
  for (const auto& [field, pin] : fields_) retired.*field = static_cast<uint32_t>(pin.get());
  return retired;
}

std::optional<CorePort::Retired> CorePort::finish_clock(const sim::TileMemory& memory) {
  serve_memory(memory);
  bench_.settle();
  const std::optional<Retired> retired = retirement();
  end_clock();
  return retired;
}

void CorePort::end_clock() {
  bench_.tick();
  data_.ready.set(0);
  if (fetch_) fetch_->ready.set(0);
}

std::optional<CorePort::Retired> CorePort::run(const sim::TileMemory& memory, uint32_t word, bool serves) {
  bench_.progress("rvfi_valid");
  while (true) {
    bench_.settle();
    if (coprocessor_) {
      const bool asks = coprocessor_->valid.high(), is_next = coprocessor_->instruction.get() == word;
      if (asks && is_next && serves) return std::nullopt;
      // A request for a later instruction waits until the earlier ones have retired.
      coprocessor_->wait.set(asks && !is_next ? 1 : 0);
    }
    if (const std::optional<Retired> retired = finish_clock(memory)) return retired;
  }
}

CorePort::Retired CorePort::answer(const sim::TileMemory& memory, std::optional<uint32_t> value) {
  const Coprocessor& pins = coprocessor_.value();
  pins.wait.set(0);
  pins.ready.set(1);
  pins.writes.set(value ? 1 : 0);
  pins.value.set(value.value_or(0));
  bench_.settle();
  const std::optional<Retired> retired = finish_clock(memory);
  pins.ready.set(0);
  pins.writes.set(0);
  return retired ? *retired : run(memory, 0, false).value();
}

}  // namespace ipusim::rtl
