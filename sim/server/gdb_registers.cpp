#include "sim/server/gdb_registers.hpp"

#include "sim/server/gdb_text.hpp"

namespace ipusim::sim::gdb {
namespace {

/// x0 to x31, pc, f0 to f31, fflags, frm and fcsr. The other CSRs follow.
enum RegisterNumber : uint32_t { pc = 32, f0, fflags = f0 + 32, frm, fcsr, register_count };

struct NamedCsr {
  const char* name;
  uint32_t number;

  constexpr NamedCsr(const char* its_name, auto its_number)
      : name(its_name), number(static_cast<uint32_t>(its_number)) {}
};

using isa::Csr;
constexpr auto named_csrs = std::to_array<NamedCsr>({
    {"cycle", 0xc00},
    {"time", 0xc01},
    {"instret", 0xc02},
    {"cycleh", 0xc80},
    {"timeh", 0xc81},
    {"instreth", 0xc82},
    {"worker_stack_top", Csr::worker_stack_top},
    {"worker_stack_bytes", Csr::worker_stack_bytes},
    {"tile_seed", Csr::seed},
    {"sync_group", Csr::sync_group},
    {"sync_group_high", Csr::sync_group_high},
    {"io_tile", Csr::io_tile},
    {"float_traps", Csr::float_traps},
    {"tile", Csr::tile},
    {"chip", Csr::chip},
    {"context", Csr::context},
    {"workers", Csr::workers},
    {"host_word", Csr::host_word},
    {"mstatus", 0x300},
    {"mie", 0x304},
    {"mtvec", 0x305},
    {"mscratch", 0x340},
    {"mepc", 0x341},
    {"mcause", 0x342},
});

std::array<uint32_t, register_count> registers_of(const Context& context) {
  std::array<uint32_t, register_count> values{};
  std::copy_n(context.x.begin(), pc, values.begin());
  std::ranges::copy(context.f, &values[f0]);
  values[pc] = context.pc;
  values[fflags] = context.fflags;
  values[frm] = context.frm;
  values[fcsr] = context.frm << 5 | context.fflags;
  return values;
}

void set_register(Context& context, uint32_t number, uint32_t value) {
  if (number > 0 && number < pc) context.x[number] = value;
  if (number == pc) context.pc = value;
  if (number >= f0 && number < fflags) context.f[number - f0] = value;
  if (number == fflags || number == fcsr) context.fflags = value & 0x1f;
  if (number == frm || number == fcsr) context.frm = (number == frm ? value : value >> 5) & 7;
}

std::string access_csr(TileDebugger& debugger, uint32_t context, uint32_t number,
                       std::optional<std::string_view> new_value) {
  DebuggableCore& core = debugger.shown();
  std::optional<uint32_t> value = number == static_cast<uint32_t>(Csr::context) ? context : core.peek_csr(number);
  if (!value) throw Refusal();
  const auto bytes = std::as_writable_bytes(std::span(&*value, 1));
  if (!new_value) return to_hex(bytes);
  from_hex(*new_value, bytes);
  if (!core.poke_csr(number, *value)) throw Refusal();
  return "OK";
}

}  // namespace

std::string describe_registers(DebuggableCore& core) {
  const auto reg = [](const std::string& name, const char* type) {
    return fmt::format(R"(<reg name="{}" bitsize="32" type="{}"/>)", name, type);
  };
  std::string xml =
      R"(<?xml version="1.0"?><!DOCTYPE target SYSTEM "gdb-target.dtd"><target version="1.0">)"
      R"(<architecture>riscv:rv32</architecture><osabi>none</osabi><feature name="org.gnu.gdb.riscv.cpu">)";
  for (int i = 0; i < 32; ++i) xml += reg(fmt::format("x{}", i), "int");
  xml += reg("pc", "code_ptr") + R"(</feature><feature name="org.gnu.gdb.riscv.fpu">)";
  for (int i = 0; i < 32; ++i) xml += reg(fmt::format("f{}", i), "ieee_single");
  xml += reg("fflags", "int") + reg("frm", "int") + reg("fcsr", "int") +
         R"(</feature><feature name="org.gnu.gdb.riscv.csr">)";
  // Those that only some tiles have come last, so the numbers of the others stay.
  for (const NamedCsr& csr : named_csrs) {
    if (core.peek_csr(csr.number)) xml += reg(csr.name, "uint32");
  }
  return xml + "</feature></target>";
}

std::string access_registers(TileDebugger& debugger, uint32_t context, char command, std::string_view arguments) {
  const bool writes = command == 'G' || command == 'P';
  if (writes && debugger.is_in_past()) throw Refusal();
  if (writes) debugger.note_edit();
  const std::string_view given = arguments.substr(arguments.find('=') + 1);
  auto values = registers_of(debugger.registers_of(context).value_or(Context{}));
  auto meant = std::span<uint32_t>(values);
  uint32_t first = 0;
  if (command == 'p' || command == 'P') {
    first = number_in(arguments.substr(0, arguments.find('=')));
    if (first >= register_count + named_csrs.size()) throw Refusal();
    if (first >= register_count)
      return access_csr(debugger, context, named_csrs[first - register_count].number,
                        writes ? std::optional(given) : std::nullopt);
    meant = meant.subspan(first, 1);
  }
  if (!writes) return to_hex(std::as_bytes(meant));
  Context* const live = debugger.shown().live_context(context);
  if (live == nullptr) throw Refusal();
  from_hex(given, std::as_writable_bytes(meant));
  for (const uint32_t value : meant) set_register(*live, first++, value);
  return "OK";
}

}  // namespace ipusim::sim::gdb
