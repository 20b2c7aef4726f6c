#include "sim/server/gdb_server.hpp"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "sim/server/tile_state.hpp"

namespace ipusim::sim {
namespace {

/// GDB's own numbers.
enum Signal : uint8_t {
  interrupt = 2,
  illegal = 4,
  trap = 5,
  abort = 6,
  float_error = 8,
  bus_error = 10,
  bad_address = 11
};

/// x0 to x31, pc, f0 to f31, fflags, frm and fcsr.
enum RegisterNumber : uint32_t { pc = 32, f0, fflags = f0 + 32, frm, fcsr, register_count };

/// For a packet that is malformed or cannot be done.
struct Refusal : std::exception {};

uint32_t number_in(std::string_view text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, 16);
  if (error != std::errc() || end != text.data() + text.size()) throw Refusal();
  return number;
}

std::vector<std::string> fields_of(std::string_view text, size_t least) {
  std::vector<std::string> fields;
  boost::split(fields, text, boost::is_any_of(",:;="));
  if (fields.size() < least) throw Refusal();
  return fields;
}

std::string to_hex(std::span<const std::byte> bytes) {
  return fmt::format("{:02x}", fmt::join(std::span(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()), ""));
}
std::string to_hex(std::string_view text) { return to_hex(std::as_bytes(std::span(text))); }

void from_hex(std::string_view text, std::span<std::byte> bytes) {
  if (text.size() != 2 * bytes.size()) throw Refusal();
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(number_in(text.substr(2 * i, 2)));
}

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

std::string target_description() {
  const auto reg = [](const std::string& name, const char* type) {
    return fmt::format(R"(<reg name="{}" bitsize="32" type="{}"/>)", name, type);
  };
  std::string xml =
      R"(<?xml version="1.0"?><!DOCTYPE target SYSTEM "gdb-target.dtd"><target version="1.0">)"
      R"(<architecture>riscv:rv32</architecture><osabi>none</osabi><feature name="org.gnu.gdb.riscv.cpu">)";
  for (int i = 0; i < 32; ++i) xml += reg(fmt::format("x{}", i), "int");
  xml += reg("pc", "code_ptr") + R"(</feature><feature name="org.gnu.gdb.riscv.fpu">)";
  for (int i = 0; i < 32; ++i) xml += reg(fmt::format("f{}", i), "ieee_single");
  return xml + reg("fflags", "int") + reg("frm", "int") + reg("fcsr", "int") + "</feature></target>";
}

Signal signal_for(FaultCause cause) {
  switch (cause) {
    case FaultCause::illegal_instruction:
    case FaultCause::wrong_context: return illegal;
    case FaultCause::bad_fetch:
    case FaultCause::bad_load:
    case FaultCause::bad_store: return bad_address;
    case FaultCause::breakpoint: return trap;
    case FaultCause::integer_overflow:
    case FaultCause::zero_divisor:
    case FaultCause::float_exception: return float_error;
    case FaultCause::parity_error:
    case FaultCause::bad_cell: return bus_error;
    default: return abort;
  }
}

}  // namespace

GdbServer::GdbServer(Ipu& ipu, TilePlace place, GdbChannel channel, bool at_start)
    : ipu_(ipu),
      place_(place),
      core_(DebuggableCore::of(ipu.chip(place.chip).core(place.tile))),
      debugger_(core_),
      channel_(std::move(channel)),
      seen_state_(ipu.scheduler().state()) {
  if (at_start) {
    debugger_.halt_soon();
  } else if (state_of(ipu, place) == "faulted") {
    halt_at(ipu.scheduler().last_fault());
  } else {
    halt(trap, core_.context_number());
  }
}

void GdbServer::receive() {
  if (!channel_.receive()) phase_ = Phase::over;
  serve_packets();
}

void GdbServer::serve_packets() {
  while (phase_ == Phase::halted || phase_ == Phase::running) {
    const auto packet = channel_.next();
    if (!packet) return;
    if (phase_ == Phase::running) {
      if (*packet == GdbChannel::interrupt) halt(interrupt, core_.context_number());
      continue;
    }
    try {
      if (const Answer text = packet->empty() ? "" : answer(*packet)) channel_.send(*text);
    } catch (const Refusal&) {
      channel_.send("E01");
    }
  }
}

void GdbServer::update() {
  const DeviceState state = ipu_.scheduler().state();
  const bool changed = std::exchange(seen_state_, state) != state;
  if (phase_ == Phase::halted || phase_ == Phase::over) return;
  if (const auto& stop = debugger_.halt()) {
    constexpr std::array watches = {"watch", "rwatch", "awatch"};
    const auto& point = stop->watchpoint;
    halt(trap, stop->context,
         point                 ? fmt::format("{}:{:x};", watches.at(static_cast<size_t>(point->kind)), point->address)
         : stop->at_breakpoint ? "swbreak:;"
                               : "");
  } else if (changed && state == DeviceState::faulted) {
    halt_at(ipu_.scheduler().fault());
  } else if (changed && state == DeviceState::halted) {
    end_program(core_.exit_code());
  }
}

void GdbServer::end_program(uint8_t code) {
  if (phase_ == Phase::halted) return;
  if (phase_ == Phase::running) channel_.send(fmt::format("W{:02x}", code));
  phase_ = Phase::over;
}

void GdbServer::halt_at(const Fault& fault) {
  const std::string text = fmt::format("The device has faulted: {} on tile {}:{}, with the value {:#x}.\n",
                                       describe(fault.cause).name, fault.chip.value, fault.tile.value, fault.value);
  if (phase_ == Phase::running) channel_.send("O" + to_hex(text));
  halt(state_of(ipu_, place_) == "faulted" ? signal_for(fault.cause) : abort, core_.context_number());
}

void GdbServer::halt(int signal, uint32_t context, std::string_view reason) {
  selected_ = context;
  stop_reply_ = fmt::format("T{:02x}thread:{:x};{}", signal, context + 1, reason);
  if (std::exchange(phase_, Phase::halted) == Phase::running) return channel_.send(stop_reply_);
  serve_packets();
}

GdbServer::Answer GdbServer::answer(std::string_view packet) {
  const char command = packet.front();
  const std::string_view rest = packet.substr(1);
  switch (command) {
    case GdbChannel::interrupt.front(): return std::nullopt;
    case '?': return stop_reply_;
    case 'g':
    case 'p':
    case 'P':
    case 'G': return access_registers(command, rest);
    case 'm':
    case 'M': return access_memory(command == 'M', rest);
    case 'Z':
    case 'z': return set_point(command == 'Z', rest);
    case 'c':
    case 's':
      if (!rest.empty()) throw Refusal();
      return resume(fmt::format(";{}:{:x}", command, resumed_.value_or(selected_) + 1));
    case 'H':
      if (rest.starts_with('g')) selected_ = context_of(rest.substr(1));
      if (rest.starts_with('c'))
        resumed_ = rest == "c0" || rest == "c-1" ? std::nullopt : std::optional(context_of(rest.substr(1)));
      return "OK";
    case 'T': return context_of(rest) <= ipu_.machine().tile.workers ? "OK" : "E01";
    case 'k':
      if (ipu_.scheduler().state() == DeviceState::running)
        ipu_.scheduler().fail(core_.locate({FaultCause::breakpoint}));
      phase_ = Phase::over;
      return std::nullopt;
    case 'D': phase_ = Phase::over; return "OK";
    default: return answer_query(packet);
  }
}

GdbServer::Answer GdbServer::answer_query(std::string_view packet) {
  const auto takes = [&](std::string_view start) {
    if (!packet.starts_with(start)) return false;
    packet.remove_prefix(start.size());
    return true;
  };
  if (takes("qSupported"))
    return fmt::format("PacketSize={:x};qXfer:features:read+;swbreak+;QStartNoAckMode+;vContSupported+",
                       GdbChannel::max_packet_bytes);
  if (takes("QStartNoAckMode")) {
    channel_.stop_acknowledging();
    return "OK";
  }
  if (takes("qXfer:features:read:target.xml:")) {
    const std::string xml = target_description();
    const auto fields = fields_of(packet, 2);
    const size_t offset = std::min<size_t>(number_in(fields[0]), xml.size());
    const std::string part = xml.substr(offset, number_in(fields[1]));
    return (offset + part.size() < xml.size() ? "m" : "l") + part;
  }
  if (takes("qAttached")) return "1";
  if (packet == "qC") return fmt::format("QC{:x}", selected_ + 1);
  if (takes("qfThreadInfo")) {
    std::string list = "m1";
    for (int64_t worker = 0; worker < ipu_.machine().tile.workers; ++worker) list += fmt::format(",{:x}", worker + 2);
    return list;
  }
  if (takes("qsThreadInfo")) return "l";
  if (takes("qThreadExtraInfo,")) return to_hex(describe_thread(context_of(packet)));
  if (takes("vCont?")) return "vCont;c;C;s;S";
  if (takes("vCont")) return resume(packet);
  return "";
}

/// Contexts take their turns whatever GDB asks, so all that matters is whether one is to step.
GdbServer::Answer GdbServer::resume(std::string_view actions) {
  std::optional<uint32_t> stepping;
  if (const size_t step = std::min(actions.find(";s"), actions.find(";S")); step != std::string_view::npos) {
    const std::string_view action = actions.substr(step + 1, actions.find(';', step + 1) - step - 1);
    const size_t colon = action.find(':');
    stepping = colon == std::string_view::npos ? selected_ : context_of(action.substr(colon + 1));
  }
  debugger_.resume(stepping);
  phase_ = Phase::running;
  return std::nullopt;
}

std::string GdbServer::access_registers(char command, std::string_view arguments) {
  Context* live = core_.live_context(selected_);
  auto values = registers_of(live != nullptr ? *live : core_.waiting_worker(selected_).value_or(Context{}));
  auto meant = std::span<uint32_t>(values);
  uint32_t first = 0;
  if (command == 'p' || command == 'P') {
    first = number_in(arguments.substr(0, arguments.find('=')));
    if (first >= register_count) throw Refusal();
    meant = meant.subspan(first, 1);
  }
  if (command == 'g' || command == 'p') return to_hex(std::as_bytes(meant));
  if (live == nullptr) throw Refusal();
  from_hex(arguments.substr(arguments.find('=') + 1), std::as_writable_bytes(meant));
  for (const uint32_t value : meant) set_register(*live, first++, value);
  return "OK";
}

std::string GdbServer::access_memory(bool write, std::string_view arguments) {
  const auto fields = fields_of(arguments, write ? 3 : 2);
  TileMemory& memory = core_.memory();
  const uint32_t address = number_in(fields[0]);
  const uint32_t bytes = number_in(fields[1]);
  if (!memory.contains(address, write ? bytes : 1)) throw Refusal();
  const auto rest = memory.bytes().subspan(address - isa::memory_base);
  if (!write) return to_hex(rest.first(std::min({size_t{bytes}, rest.size(), GdbChannel::max_packet_bytes / 2})));
  from_hex(fields[2], {memory.writable(address, bytes), bytes});
  return "OK";
}

std::string GdbServer::set_point(bool insert, std::string_view arguments) {
  const auto fields = fields_of(arguments, 3);
  const uint32_t type = number_in(fields[0]);
  const uint32_t address = number_in(fields[1]);
  constexpr uint32_t first_watch = 2;
  constexpr uint32_t last_watch = 4;
  if (type > last_watch) return "";
  if (type < first_watch) {
    debugger_.breakpoints.erase(address);
    if (insert) debugger_.breakpoints.insert(address);
    return "OK";
  }
  const TileDebugger::Watchpoint point{static_cast<TileDebugger::Watch>(type - first_watch), address,
                                       number_in(fields[2])};
  debugger_.unwatch(point);
  return !insert || debugger_.watch(point) ? "OK" : "E01";
}

std::string GdbServer::describe_thread(uint32_t context) {
  const std::string name = context == 0 ? "supervisor" : fmt::format("worker {}", context - 1);
  if (context == core_.context_number()) return fmt::format("{}, {}", name, state_of(ipu_, place_));
  return name + (context == 0 || core_.waiting_worker(context) ? ", waiting" : ", idle");
}

uint32_t GdbServer::context_of(std::string_view thread) const {
  return thread == "0" || thread == "-1" ? core_.context_number() : number_in(thread) - 1;
}

}  // namespace ipusim::sim
