#include "sim/server/gdb_server.hpp"

#include <algorithm>

#include "sim/server/gdb_monitor.hpp"
#include "sim/server/gdb_registers.hpp"
#include "sim/server/gdb_text.hpp"
#include "sim/server/tile_state.hpp"

namespace ipusim::sim {
namespace {

/// GDB's own numbers.
enum Signal : uint8_t {
  no_signal = 0,
  interrupt = 2,
  illegal = 4,
  trap = 5,
  abort = 6,
  float_error = 8,
  bus_error = 10,
  bad_address = 11
};

using gdb::fields_of;
using gdb::from_hex;
using gdb::number_in;
using gdb::Refusal;
using gdb::to_hex;

Signal signal_for(FaultCause cause) {
  switch (cause) {
    case FaultCause::illegal_instruction:
    case FaultCause::wrong_context: return illegal;
    case FaultCause::bad_fetch:
    case FaultCause::bad_load:
    case FaultCause::check_failed:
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

GdbServer::GdbServer(Ipu& ipu, std::optional<TilePlace> place, GdbChannel channel, bool at_start)
    : ipu_(ipu),
      place_(place),
      core_(DebuggableCore::of(place ? ipu.chip(place->chip).core(place->tile) : ipu.board().core())),
      debugger_(core_, place.value_or(TilePlace{}).tile),
      channel_(std::move(channel)),
      seen_state_(ipu.scheduler().state()) {
  if (at_start) {
    debugger_.halt_soon();
  } else if (state() == "faulted") {
    has_seen_crash_ = true;
    halt_at(place ? ipu.scheduler().last_fault() : ipu.board().crash().value_or(Fault{}));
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
      if (*packet != GdbChannel::interrupt) continue;
      debugger_.interrupt();
      halt(interrupt, debugger_.shown().context_number());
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
  const DeviceState now = ipu_.scheduler().state();
  const bool changed = std::exchange(seen_state_, now) != now && place_;
  const std::optional<Fault>& crash = ipu_.board().crash();
  const bool has_crashed = !std::exchange(has_seen_crash_, crash.has_value()) && crash && !place_;
  if (phase_ == Phase::halted || phase_ == Phase::over) return;
  if (has_work()) debugger_.replay_some();
  if (const auto& stop = debugger_.halt()) {
    report(*stop);
  } else if (has_crashed) {
    halt_at(*crash);
  } else if (changed && now == DeviceState::faulted) {
    halt_at(ipu_.scheduler().fault());
  } else if (changed && now == DeviceState::halted) {
    end_program(core_.exit_code());
  }
}

std::string GdbServer::state() {
  return std::string(place_ ? state_of(ipu_, *place_) : ipu_.board().crash() ? "faulted" : "running");
}

void GdbServer::report(const Halt& stop) {
  constexpr std::array watches = {"watch", "rwatch", "awatch"};
  switch (stop.reason) {
    case Halt::Reason::step: return halt(trap, stop.context);
    case Halt::Reason::breakpoint: return halt(trap, stop.context, "swbreak:;");
    case Halt::Reason::watchpoint:
      return halt(
          trap, stop.context,
          fmt::format("{}:{:x};", watches.at(static_cast<size_t>(stop.watchpoint.kind)), stop.watchpoint.address));
    case Halt::Reason::history_begins: return halt(trap, stop.context, "replaylog:begin;");
    case Halt::Reason::history_ends: return halt(trap, stop.context, "replaylog:end;");
    case Halt::Reason::cycle:
      tell(fmt::format("The next instruction is at cycle {}.", debugger_.shown().context_clock().value));
      break;
    case Halt::Reason::held_up:
      tell(
          fmt::format("Thread {} must go first, and it has not been resumed.", debugger_.shown().context_number() + 1));
      break;
  }
  halt(no_signal, stop.context);
}

void GdbServer::tell(const std::string& text) {
  if (phase_ == Phase::running) channel_.send("O" + to_hex(text + '\n'));
}

void GdbServer::end_program(uint8_t code) {
  if (holds()) return;
  if (phase_ == Phase::running) channel_.send(fmt::format("W{:02x}", code));
  phase_ = Phase::over;
}

void GdbServer::halt_at(const Fault& fault) {
  const std::string where =
      place_ ? fmt::format("on tile {}:{}", fault.chip.value, fault.tile.value) : "in the board controller";
  tell(fmt::format("The device has faulted: {} {}, with the value {:#x}.", describe(fault.cause).name, where,
                   fault.value));
  halt(state() == "faulted" ? signal_for(fault.cause) : abort, core_.context_number());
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
    case 'G': return gdb::access_registers(debugger_, selected_, command, rest);
    case 'm':
    case 'M': return access_memory(command == 'M', rest);
    case 'Z':
    case 'z': return set_point(command == 'Z', rest);
    case 'c':
    case 's':
      if (!rest.empty()) throw Refusal();
      return resume(fmt::format(";{}:{:x}{}", command, resumed_.value_or(selected_) + 1, resumed_ ? "" : ";c"));
    case 'b': return rest == "c" || rest == "s" ? reverse(rest == "s") : "";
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
    return fmt::format("PacketSize={:x};qXfer:features:read+;swbreak+;QStartNoAckMode+;vContSupported+{}",
                       GdbChannel::max_packet_bytes, debugger_.can_reverse() ? ";ReverseStep+;ReverseContinue+" : "");
  if (takes("QStartNoAckMode")) {
    channel_.stop_acknowledging();
    return "OK";
  }
  if (takes("qXfer:features:read:target.xml:")) {
    const std::string xml = gdb::describe_registers(core_);
    const auto fields = fields_of(packet, 2);
    const size_t offset = std::min<size_t>(number_in(fields[0]), xml.size());
    const std::string part = xml.substr(offset, number_in(fields[1]));
    return (offset + part.size() < xml.size() ? "m" : "l") + part;
  }
  if (takes("qRcmd,")) {
    std::string line(packet.size() / 2, '\0');
    from_hex(packet, std::as_writable_bytes(std::span(line)));
    channel_.send("O" + to_hex(gdb::run_monitor_command(debugger_, line)));
    return "OK";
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

/// The first action that applies to a thread counts, and a thread with none stays stopped.
GdbServer::Answer GdbServer::resume(std::string_view actions) {
  TileDebugger::Resumption resumption;
  while (actions.starts_with(';')) {
    const std::string_view action = actions.substr(1, actions.find(';', 1) - 1);
    actions.remove_prefix(1 + action.size());
    const size_t colon = action.find(':');
    const bool is_for_all = colon == std::string_view::npos || action.substr(colon) == ":-1";
    const uint32_t context = is_for_all ? selected_ : context_of(action.substr(colon + 1));
    if (action.find_first_of("cCsS") != 0 || context > ipu_.machine().tile.workers) throw Refusal();
    const bool is_first = resumption.only.insert(context).second;
    if (is_first && !resumption.stepping && (action[0] == 's' || action[0] == 'S')) resumption.stepping = context;
    if (!is_for_all) continue;
    resumption.only.clear();
    break;
  }
  if (std::ssize(resumption.only) > ipu_.machine().tile.workers) resumption.only.clear();
  debugger_.resume(resumption);
  phase_ = Phase::running;
  return std::nullopt;
}

GdbServer::Answer GdbServer::reverse(bool steps) {
  if (!debugger_.can_reverse()) throw Refusal();
  debugger_.reverse({steps ? std::optional(resumed_.value_or(selected_)) : std::nullopt,
                     resumed_ ? std::set{*resumed_} : std::set<uint32_t>()});
  phase_ = Phase::running;
  return std::nullopt;
}

std::string GdbServer::access_memory(bool write, std::string_view arguments) {
  const auto fields = fields_of(arguments, write ? 3 : 2);
  TileMemory& memory = debugger_.shown().memory();
  const uint32_t address = number_in(fields[0]);
  const uint32_t bytes = number_in(fields[1]);
  if (!memory.contains(address, write ? bytes : 1) || (write && debugger_.is_in_past())) throw Refusal();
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
    debugger_.points.breakpoints.erase(address);
    if (insert) debugger_.points.breakpoints.insert(address);
    return "OK";
  }
  const StopPoints::Watchpoint point{static_cast<StopPoints::Watch>(type - first_watch), address, number_in(fields[2])};
  if (point.bytes == 0 || !core_.memory().contains(point.address, point.bytes)) throw Refusal();
  insert ? debugger_.points.watch(point) : debugger_.points.unwatch(point);
  return "OK";
}

std::string GdbServer::describe_thread(uint32_t context) {
  const std::string name = context == 0 ? "supervisor" : fmt::format("worker {}", context - 1);
  if (context == debugger_.shown().context_number())
    return fmt::format("{}, {}", name, debugger_.is_in_past() ? "replaying" : state());
  return name + (context == 0 || debugger_.shown().waiting_worker(context) ? ", waiting" : ", idle");
}

uint32_t GdbServer::context_of(std::string_view thread) const {
  return thread == "0" || thread == "-1" ? debugger_.shown().context_number() : number_in(thread) - 1;
}

}  // namespace ipusim::sim
