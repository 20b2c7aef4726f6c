#include "sim/rtl/core_instance.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sim/rtl/block_instance.hpp"
#include "spec/isa/encoding.hpp"

namespace ipusim::rtl {
namespace {

using blocks::Retirement;
using blocks::Supervisor;

/// Calls `visit(address, byte)` for each byte of an access that RVFI describes.
template <typename Visit>
void for_each_byte(uint32_t address, uint32_t mask, uint32_t data, Visit visit) {
  for (uint32_t lane = 0; lane < 4; ++lane) {
    if ((mask >> lane & 1) != 0) visit(address + lane, static_cast<std::byte>(data >> 8 * lane));
  }
}

/// RVFI may give an access's own address or that of its word, so accesses are compared as these lists.
std::vector<std::string> bytes_of_access(uint32_t address, uint32_t mask, uint32_t data) {
  std::vector<std::string> bytes;
  for_each_byte(address, mask, data, [&](uint32_t place, std::byte value) {
    bytes.push_back(fmt::format("{:#04x} at {:#x}", std::to_integer<int>(value), place));
  });
  return bytes;
}

void compare(std::string_view name, uint32_t found, uint32_t expected) {
  if (found != expected) throw Mismatch::of(name, fmt::format("{:#x}", found), fmt::format("{:#x}", expected));
}

void compare_accesses(const Retirement& found, const Retirement& expected) {
  const auto show = [](const std::vector<std::string>& bytes) { return fmt::format("[{}]", fmt::join(bytes, ", ")); };
  const auto stored = bytes_of_access(found.mem_addr, found.mem_wmask, found.mem_wdata);
  const auto to_store = bytes_of_access(expected.mem_addr, expected.mem_wmask, expected.mem_wdata);
  if (stored != to_store) throw Mismatch::of("the store", show(stored), show(to_store));
  // A core may read more than it needs.
  const auto loaded = bytes_of_access(found.mem_addr, found.mem_rmask, found.mem_rdata);
  const auto to_load = bytes_of_access(expected.mem_addr, expected.mem_rmask, expected.mem_rdata);
  if (!to_load.empty() && std::ranges::search(loaded, to_load).empty())
    throw Mismatch::of("the load", show(loaded), show(to_load));
}

/// `by_itself` says whether the core has read the operands and made the access, or has had the coprocessor do that.
void compare(const Retirement& found, const Retirement& expected, const CorePort::Registers& before, bool by_itself) {
  // RVFI lets a core name any register for an operand that the instruction lacks, if it gives that register's value.
  if (by_itself && expected.rs1_addr != 0) compare("rvfi_rs1_addr", found.rs1_addr, expected.rs1_addr);
  if (by_itself && expected.rs2_addr != 0) compare("rvfi_rs2_addr", found.rs2_addr, expected.rs2_addr);
  compare("rvfi_rs1_rdata", found.rs1_rdata, before[found.rs1_addr]);
  compare("rvfi_rs2_rdata", found.rs2_rdata, before[found.rs2_addr]);
  if (by_itself && (found.mem_wmask | expected.mem_wmask | expected.mem_rmask) != 0) compare_accesses(found, expected);
  compare("rvfi_rd_addr", found.rd_addr, expected.rd_addr);
  compare("rvfi_rd_wdata", found.rd_wdata, expected.rd_wdata);
  compare("rvfi_pc_wdata", found.pc_wdata, expected.pc_wdata);
}

DesignSource core_source(const RtlSetup::Block& setup, const Site& site) {
  if (setup.plugin.empty() && setup.bridge.empty())
    throw InputError("rtl.core has no shipped design; name yours in rtl.plugins.core or rtl.bridges.core");
  return site.source(setup.plugin, setup.bridge);
}

}  // namespace

CoreInstance::CoreInstance(const Machine& machine, const Site& site, const BenchOptions& options)
    : Instance(machine, core_source(machine.setup.rtl.core, site), site, options) {}

void CoreInstance::connect(DesignBench& bench) {
  port_.emplace(bench);
  warn_of_undriven_inputs();
}

void CoreInstance::step(Supervisor& model) {
  const Supervisor::Next next = model.next();
  const auto describe = [&] {
    return fmt::format("{} at {:#x}", model.disassemble(present_.word, present_.pc), present_.pc);
  };
  State now{next.pc};
  std::ranges::copy(model.registers(), now.registers.begin());
  // An interrupt or a debugger may have changed the model's state.
  has_state_ &= is_connected() && state_ == now;
  if (const auto served = std::exchange(served_, std::nullopt); served && has_state_)
    with_design(model.clock(), describe, [&] { retire_served(model, *served); });

  present_ = next;
  if (next.kind == Supervisor::Kind::model_only || (next.kind == Supervisor::Kind::unknown && !replaces())) {
    const bool is_ecall = next.word == isa::system_opcode;
    if (has_state_) with_design(model.clock(), describe, [&] { port_->finish_stores(model.memory(), is_ecall); });
    return leave_to(model);
  }
  attempt(model.clock(), describe, [&] {
    if (!std::exchange(has_state_, true)) port_->load(model.memory(), now.registers, now.pc);
    state_ = now;
    execute(model);
  });
}

void CoreInstance::leave_to(Supervisor& model) {
  ++counts_.left_to_model;
  has_state_ = false;
  model.execute();
}

void CoreInstance::follow(const Retirement& record) {
  state_.pc = record.pc_wdata;
  if (record.rd_addr != 0) state_.registers[record.rd_addr] = record.rd_wdata;
}

void CoreInstance::charge(Supervisor& model, int64_t clocks) const {
  if (replaces()) model.spend(clocks);
}

void CoreInstance::execute(Supervisor& model) {
  const int64_t clocks_before = counts_.clock_cycles;
  const bool is_served = present_.kind == Supervisor::Kind::served;
  const auto found = port_->run(model.memory(), present_.word, is_served);
  // The model counts the clock in which an instruction retires.
  charge(model, counts_.clock_cycles - clocks_before - (found ? 1 : 0));
  if (!found) {
    served_ = {model.execute(), state_.registers};
    return follow(served_->record);
  }
  compare("rvfi_pc_rdata", found->pc_rdata, present_.pc);
  compare("rvfi_insn", found->insn, present_.word);
  if (found->trap) {
    port_->finish_stores(model.memory(), false);
    // If the program is at fault, the model now says so.
    leave_to(model);
    return compare("rvfi_trap", present_.kind == Supervisor::Kind::base ? 1 : 0, 0);
  }
  const bool is_adopted = replaces() && !is_served;
  // A core has CSRs of its own. If what it has read differs from the tile's, it is loaded anew at the next step.
  const bool is_csr = (present_.word & 0x7f) == isa::system_opcode;
  if (!is_adopted) {
    const Retirement expected = model.execute();
    if (!is_csr) compare(*found, expected, state_.registers, true);
  }
  for_each_byte(found->mem_addr, found->mem_wmask, found->mem_wdata, [&](uint32_t address, std::byte value) {
    port_->expect_store(address, value);
    if (is_adopted) *model.memory().writable(address, 1) = value;
  });
  follow(*found);
  if (is_adopted) model.adopt(*found);
}

void CoreInstance::retire_served(Supervisor& model, const Served& served) {
  const int64_t clocks_before = counts_.clock_cycles;
  const Retirement& expected = served.record;
  const auto found =
      port_->answer(model.memory(), expected.rd_addr != 0 ? std::optional(expected.rd_wdata) : std::nullopt);
  charge(model, counts_.clock_cycles - clocks_before - 1);
  compare("rvfi_trap", found.trap ? 1 : 0, 0);
  compare("rvfi_pc_rdata", found.pc_rdata, expected.pc_rdata);
  compare("rvfi_insn", found.insn, expected.insn);
  compare(found, expected, served.registers_before, false);
}

template <>
NewBlock new_block<block_number("core")>(const Machine& machine, const Site& site, const BenchOptions& options,
                                         const std::any& /*model*/) {
  auto instance = std::make_unique<CoreInstance>(machine, site, options);
  blocks::Processor* const processor = instance.get();
  return {std::move(instance), processor};
}

}  // namespace ipusim::rtl
