#include "spec/machine/injected_fault.hpp"

#include <boost/algorithm/string/trim.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "spec/isa/extension.hpp"
#include "spec/machine/quantity.hpp"
#include "spec/machine/setup_keys.hpp"
#include "spec/machine/topology.hpp"
#include "support/error.hpp"
#include "support/suggestion.hpp"
#include "support/yaml_document.hpp"

namespace ipusim {
namespace {

using Kind = InjectedFault::Kind;
using Event = InjectedFault::Event;

/// A device gets its setup as one argument, which Linux limits to 128 KiB.
constexpr size_t max_faults = 500;
constexpr int64_t large = int64_t{1} << 60;

// In the order of their enumerations.
constexpr auto kinds =
    std::to_array<std::string_view>({"bit_flip", "hung_tile", "link_errors", "link_down", "dma_error", "lost_interrupt",
                                     "spurious_interrupt", "mailbox_timeout", "surprise_removal", "any", "stuck_bit"});
constexpr auto events =
    std::to_array<std::string_view>({"sync", "run", "dma", "stream", "interrupt", "mailbox", "now"});

template <typename... Members>
constexpr uint32_t set_of(Members... members) {
  return ((1U << static_cast<uint32_t>(members)) | ...);
}

constexpr uint32_t all = ~0U;
constexpr uint32_t in_memory = set_of(Kind::bit_flip, Kind::stuck_bit, Kind::any);
constexpr uint32_t on_a_tile = in_memory | set_of(Kind::hung_tile);
constexpr uint32_t on_a_link = set_of(Kind::link_errors, Kind::link_down);

struct Field {
  std::string_view name;
  int64_t InjectedFault::*member;
  int64_t least;
  int64_t most;
  /// Those that it means something with.
  uint32_t kinds = all;
  uint32_t events = all;

  [[nodiscard]] bool is_set(const InjectedFault& fault) const { return fault.*member != InjectedFault{}.*member; }
};

constexpr auto fields = std::to_array<Field>({
    {"cycle", &InjectedFault::cycle, 0, large, all, set_of(Event::sync)},
    {"within", &InjectedFault::within, 0, large, all, set_of(Event::sync)},
    {"after", &InjectedFault::after, 0, large, all, ~set_of(Event::now)},
    {"one_in", &InjectedFault::one_in, 0, large, all, ~set_of(Event::now)},
    {"seed", &InjectedFault::seed, 0, large},
    {"count", &InjectedFault::count, 1, 1'000'000,
     on_a_link | set_of(Kind::lost_interrupt, Kind::spurious_interrupt, Kind::any)},
    {"chip", &InjectedFault::chip, 0, max_chips - 1, on_a_tile | on_a_link},
    {"tile", &InjectedFault::tile, 0, large, on_a_tile},
    {"peer", &InjectedFault::peer, 0, max_chips - 1, on_a_link},
    {"address", &InjectedFault::address, 0, large, in_memory},
    {"bit", &InjectedFault::bit, 0, 7, in_memory},
});

size_t position_of(const std::string& word, std::span<const std::string_view> words, std::string_view what) {
  const auto found = std::ranges::find(words, word);
  if (found != words.end()) return found - words.begin();
  throw InputError("unknown {} '{}'; {}", what, word,
                   suggestion(word, std::vector<std::string>(words.begin(), words.end())));
}

int64_t parse_whole(std::string_view text) {
  if (!text.starts_with("0x")) return parse_quantity(text, Dimension::count, 1);
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.begin() + 2, text.end(), value, 16);
  if (error != std::errc() || end != text.end()) throw InputError("'{}' is not a number such as 0x10000", text);
  return value;
}

void set_field(InjectedFault& fault, const std::string& key, const std::string& text) {
  std::vector<std::string_view> names = {"kind", "event"};
  for (const Field& field : fields) names.push_back(field.name);
  const size_t position = position_of(key, names, "key of a fault");
  if (text.empty()) throw InputError("'{}' needs one value", key);
  if (key == "kind") {
    fault.kind = static_cast<Kind>(position_of(text, kinds, "kind"));
  } else if (key == "event") {
    fault.event = static_cast<Event>(position_of(text, events, "event"));
  } else if (key == "tile" && text.find(':') != std::string::npos) {
    throw InputError("give the chip and the tile apart, as 'chip: 0, tile: 7'");
  } else if ((fault.*fields.at(position - 2).member = parse_whole(text)) < 0) {
    throw InputError("'{}' may not be negative", key);
  }
}

InjectedFault read_fault(const YAML::Node& map, const std::string& name) {
  InjectedFault fault{.place = yaml_place(name, map.Mark())};
  if (!map.IsMap() || map.size() == 0)
    throw InputError("{}: expected a fault, such as {{kind: hung_tile, cycle: 1000}}", fault.place);
  std::set<std::string> keys;
  for (const auto& entry : map) {
    try {
      if (!keys.insert(entry.first.Scalar()).second)
        throw InputError("'{}' is repeated; keep one of them", entry.first.Scalar());
      set_field(fault, entry.first.Scalar(), boost::trim_copy(entry.second.Scalar()));
    } catch (const InputError& error) {
      throw InputError("{}: {}", yaml_place(name, entry.first.Mark()), error.what());
    }
  }
  if (!keys.contains("kind")) throw InputError("{}: a fault needs a 'kind'", fault.place);
  return fault;
}

void check_link(const InjectedFault& fault, const Machine& machine) {
  if (machine.chips == 0 || (set_of(fault.kind) & on_a_link) == 0) return;
  const auto is_meant = [&](const ChipLink& link) { return link.touches(fault.chip) && link.touches(fault.peer); };
  if (machine.chips == 1) throw InputError("{}: a machine of one chip has no link", fault.place);
  if (fault.peer != InjectedFault::drawn &&
      (fault.chip == fault.peer || std::ranges::none_of(links_of(machine), is_meant)))
    throw InputError("{}: no link joins chips {} and {}", fault.place, fault.chip, fault.peer);
}

}  // namespace

void InjectedFault::check(const Machine& machine) const {
  for (const Field& field : fields) {
    if (!field.is_set(*this)) continue;
    if ((field.kinds & set_of(kind)) == 0) throw InputError("{}: {} takes no '{}'", place, name_of(kind), field.name);
    if ((field.events & set_of(event)) == 0)
      throw InputError("{}: the event '{}' takes no '{}'", place, events.at(static_cast<size_t>(event)), field.name);
    if (this->*field.member < field.least || this->*field.member > field.most)
      throw InputError("{}: '{}' must be from {} to {}", place, field.name, field.least, field.most);
  }
  if (machine.chips != 0 && std::max(chip, peer) >= machine.chips)
    throw InputError("{}: there is no chip {}: the machine has {}", place, std::max(chip, peer), machine.chips);
  if (tile >= machine.chip.tiles)
    throw InputError("{}: there is no tile {}: a chip has {}", place, tile, machine.chip.tiles);
  if (address != drawn && (address < isa::memory_base || address >= isa::memory_base + machine.tile.memory)) {
    throw InputError("{}: there is no address {:#x}: tile memory is {:#x} to {:#x}", place, address, isa::memory_base,
                     isa::memory_base + machine.tile.memory - 1);
  }
  check_link(*this, machine);
}

std::string_view name_of(Kind kind) { return kinds.at(static_cast<size_t>(kind)); }

std::vector<InjectedFault> read_faults(const YamlValue& value) {
  if (value.node.IsNull()) return {};
  if (!value.node.IsSequence()) return {read_fault(value.node, value.name)};
  if (value.node.size() > max_faults)
    throw InputError("{}: there may be {} faults; repeat one with 'one_in'", yaml_place(value.name, value.node.Mark()),
                     max_faults);
  std::vector<InjectedFault> faults;
  for (const YAML::Node& node : value.node) faults.push_back(read_fault(node, value.name));
  return faults;
}

std::vector<InjectedFault> parse_faults(const std::string& yaml, const std::string& name) {
  return read_faults({parse_yaml(name, yaml), name});
}

std::string to_yaml(const InjectedFault& fault) {
  std::string text =
      fmt::format("{{kind: {}, event: {}", name_of(fault.kind), events.at(static_cast<size_t>(fault.event)));
  for (const Field& field : fields) {
    if (field.is_set(fault)) text += fmt::format(", {}: {}", field.name, fault.*field.member);
  }
  return text + "}";
}

}  // namespace ipusim
