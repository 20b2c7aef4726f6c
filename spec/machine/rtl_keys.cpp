// The keys of a machine's `rtl` section.

#include <boost/algorithm/string/trim.hpp>
#include <fmt/format.h>

#include <algorithm>

#include "spec/machine/quantity.hpp"
#include "spec/machine/setup_keys.hpp"
#include "support/error.hpp"
#include "support/parse_number.hpp"
#include "support/suggestion.hpp"

namespace ipusim {
namespace {

using Setup = Machine::Setup;

/// Finds a member of a setup.
template <typename Value>
using SetupField = std::function<Value&(RtlSetup&)>;

template <typename Value>
Value value_in(Setup setup, const SetupField<Value>& field) {
  return field(setup.rtl);
}

std::string text_of(const YAML::Node& node) {
  if (!node.IsScalar()) throw InputError("expected one value");
  return boost::trim_copy(node.Scalar());
}

int64_t count_of(const YAML::Node& node, int64_t least, int64_t most) {
  const int64_t count = parse_quantity(text_of(node), Dimension::count, std::max<int64_t>(least, 4));
  if (count < least || count > most)
    throw InputError("{} is out of range; use a value from {} to {}", count, least, most);
  return count;
}

/// `read` need not say where a mistake is.
SetupKey key(const std::string& path, bool is_list, const std::function<void(RtlSetup&, const YAML::Node&)>& read,
             std::function<std::string(const Setup&)> get) {
  return {path, is_list,
          [read](Setup& setup, const YamlValue& value) {
            read_at(value, value.node, [&] { read(setup.rtl, value.node); });
          },
          std::move(get)};
}

/// The place among `words` of the one that the node holds.
int64_t word_of(const YAML::Node& node, const std::string& path, const std::vector<std::string>& words) {
  const std::string text = text_of(node);
  const auto word = std::ranges::find(words, text);
  if (word == words.end()) throw InputError("{} cannot be '{}'; {}", path, text, suggestion(text, words));
  return word - words.begin();
}

SetupKey choice(const std::string& path, const SetupField<int64_t>& field, const std::vector<std::string>& words) {
  const auto read = [=](RtlSetup& setup, const YAML::Node& node) { field(setup) = word_of(node, path, words); };
  return key(path, false, read, [=](const Setup& setup) { return words.at(value_in(setup, field)); });
}

SetupKey count_key(const std::string& path, const SetupField<int64_t>& field, int64_t least, int64_t most) {
  return key(
      path, false, [=](RtlSetup& setup, const YAML::Node& node) { field(setup) = count_of(node, least, most); },
      [=](const Setup& setup) { return std::to_string(value_in(setup, field)); });
}

SetupKey name(const std::string& path, const SetupField<std::string>& field) {
  return key(
      path, false, [=](RtlSetup& setup, const YAML::Node& node) { field(setup) = text_of(node); },
      [=](const Setup& setup) { return as_yaml(value_in(setup, field)); });
}

SetupKey file(const std::string& path, const SetupField<std::string>& field) {
  return {path, false, [=](Setup& setup, const YamlValue& value) { field(setup.rtl) = read_path(value); },
          [=](const Setup& setup) { return as_yaml(value_in(setup, field)); }};
}

SetupKey tiles_key() {
  const auto set = [](Setup& setup, const YamlValue& value) {
    constexpr int64_t most_tiles = 8192;
    const bool is_count = value.node.IsScalar() && value.node.Scalar().find(':') == std::string::npos;
    setup.rtl.listed_tiles = is_count ? std::vector<TilePlace>() : read_tiles(value);
    read_at(value, value.node, [&] { setup.rtl.first_tiles = is_count ? count_of(value.node, 0, most_tiles) : 0; });
  };
  return {"rtl.tiles", true, set, [](const Setup& setup) {
            return setup.rtl.listed_tiles.empty() ? std::to_string(setup.rtl.first_tiles)
                                                  : as_yaml(setup.rtl.listed_tiles);
          }};
}

SetupKey window_key() {
  return key(
      "rtl.window", true,
      [](RtlSetup& setup, const YAML::Node& node) { setup.window = read_window("rtl.window", node); },
      [](const Setup& setup) { return fmt::format("[{}]", fmt::join(setup.rtl.window, ", ")); });
}

/// A key whose value maps the names of pins to values, as in `example`.
template <typename Value>
SetupKey by_pin(const std::string& path, const SetupField<std::map<std::string, Value>>& field, const char* example,
                const std::function<Value(const YAML::Node&)>& read_one,
                const std::function<std::string(const Value&)>& show_one) {
  const auto read = [=](RtlSetup& setup, const YAML::Node& node) {
    if (!node.IsMap() && !node.IsNull()) throw InputError("{} has a value for each pin, such as {}", path, example);
    field(setup).clear();
    for (const auto& entry : node) {
      if (!field(setup).emplace(text_of(entry.first), read_one(entry.second)).second)
        throw InputError("{} has '{}' twice", path, text_of(entry.first));
    }
  };
  return key(path, true, read, [=](const Setup& setup) {
    std::vector<std::string> entries;
    for (const auto& [pin, value] : value_in(setup, field)) entries.push_back(as_yaml(pin) + ": " + show_one(value));
    return fmt::format("{{{}}}", fmt::join(entries, ", "));
  });
}

RtlSetup::Ratio ratio_of(const YAML::Node& node) {
  constexpr int64_t most = 100;
  const std::string text = text_of(node);
  const size_t slash = text.find('/');
  RtlSetup::Ratio ratio;
  if (!parse_number(boost::trim_copy(text.substr(0, slash)), ratio.clocks) ||
      (slash != std::string::npos && !parse_number(boost::trim_copy(text.substr(slash + 1)), ratio.cycles)) ||
      std::min(ratio.clocks, ratio.cycles) < 1 || std::max(ratio.clocks, ratio.cycles) > most)
    throw InputError("'{}' is no ratio to the chip's clock; write one such as 2 or 3/4, with terms from 1 to {}", text,
                     most);
  return ratio;
}

uint64_t bits_of(const YAML::Node& node) {
  const std::string text = text_of(node);
  const bool is_hexadecimal = text.starts_with("0x");
  uint64_t bits = 0;
  if (!parse_number(text.substr(is_hexadecimal ? 2 : 0), bits, is_hexadecimal ? 16 : 10))
    throw InputError("'{}' is no value for a pin; write one such as 1 or 0xff, of at most 64 bits", text);
  return bits;
}

SetupKey rules_key(const std::string& path, const SetupField<std::set<AxiRule>>& field) {
  const auto read = [=](RtlSetup& setup, const YAML::Node& node) {
    const std::vector<std::string> names(axi_rule_names.begin(), axi_rule_names.end());
    const auto add = [&](const YAML::Node& one) {
      field(setup).insert(static_cast<AxiRule>(word_of(one, path, names)));
    };
    field(setup).clear();
    if (!node.IsSequence() && !node.IsNull()) return add(node);
    for (const YAML::Node& one : node) add(one);
  };
  return key(path, true, read, [=](const Setup& setup) {
    std::vector<std::string_view> names;
    for (const AxiRule rule : value_in(setup, field)) names.push_back(axi_rule_names.at(static_cast<size_t>(rule)));
    return fmt::format("[{}]", fmt::join(names, ", "));
  });
}

template <typename Section, typename Value>
SetupField<Value> within(Section RtlSetup::*section, Value Section::*member) {
  return [=](RtlSetup& setup) -> Value& { return setup.*section.*member; };
}

constexpr int64_t most_clocks = 100'000'000;

std::vector<SetupKey> attachment_keys(const std::string& path, RtlSetup::Attachment RtlSetup::*port) {
  using Attachment = RtlSetup::Attachment;
  const std::vector<std::string> levels = {"low", "high"};
  return {
      file(path + "plugin", within(port, &Attachment::plugin)),
      file(path + "bridge", within(port, &Attachment::bridge)),
      name(path + "prefix", within(port, &Attachment::prefix)),
      name(path + "clock", within(port, &Attachment::clock)),
      name(path + "reset", within(port, &Attachment::reset)),
      choice(path + "reset_active", within(port, &Attachment::reset_active), levels),
      count_key(path + "run_on", within(port, &Attachment::run_on), 0, most_clocks),
      count_key(path + "burst", within(port, &Attachment::burst), 1, 256),
      count_key(path + "in_flight", within(port, &Attachment::in_flight), 1, 256),
      by_pin<RtlSetup::Ratio>(path + "clocks", within(port, &Attachment::clocks), "{aclk: 1/2, ddr_clk: 3/2}", ratio_of,
                              [](const auto& ratio) { return fmt::format("{}/{}", ratio.clocks, ratio.cycles); }),
      by_pin<int64_t>(
          path + "resets", within(port, &Attachment::resets), "{ddr_rst: high}",
          [=](const YAML::Node& node) { return word_of(node, "a reset's level", levels); },
          [=](int64_t level) { return levels.at(level); }),
      by_pin<uint64_t>(path + "tie", within(port, &Attachment::tie), "{enable: 1}", bits_of,
                       [](uint64_t bits) { return std::to_string(bits); }),
      rules_key(path + "warn", within(port, &Attachment::warn)),
      rules_key(path + "waive", within(port, &Attachment::waive)),
  };
}

}  // namespace

std::array<int64_t, 2> read_window(std::string_view key, const YAML::Node& node) {
  if (!node.IsSequence() || node.size() != 2)
    throw InputError("{} is its first and last cycle, such as [1000, 2000]", key);
  const int64_t never = RtlSetup().window[1], first = count_of(node[0], 0, never);
  return {first, count_of(node[1], first, never)};
}

std::vector<SetupKey> rtl_keys() {
  using Block = RtlSetup::Block;
  using Attachment = RtlSetup::Attachment;
  constexpr int64_t seconds_a_day = 86'400;
  std::vector<SetupKey> keys;
  for (const ReplaceableBlock& block : replaceable_blocks) {
    const std::string word(block.name);
    keys.push_back(choice("rtl." + word, within(block.setup, &Block::mode), {"none", "lockstep", "replace"}));
    keys.push_back(file("rtl.plugins." + word, within(block.setup, &Block::plugin)));
    keys.push_back(file("rtl.bridges." + word, within(block.setup, &Block::bridge)));
  }
  std::ranges::move(attachment_keys("rtl.peripheral.", &RtlSetup::peripheral), std::back_inserter(keys));
  keys.push_back(name("rtl.peripheral.manager", within(&RtlSetup::peripheral, &Attachment::manager)));
  keys.push_back(name("rtl.peripheral.interrupt", within(&RtlSetup::peripheral, &Attachment::interrupt)));
  std::ranges::move(attachment_keys("rtl.streaming_memory.", &RtlSetup::streaming_memory), std::back_inserter(keys));
  keys.push_back(count_key("rtl.bridge_timeout", &RtlSetup::bridge_timeout, 1, seconds_a_day));
  keys.insert(keys.end(), {tiles_key(), choice("rtl.compare", &RtlSetup::compare, {"all", "data"}),
                           count_key("rtl.timeout", &RtlSetup::timeout, 1, most_clocks),
                           file("rtl.waves", &RtlSetup::waves), window_key(), file("rtl.record", &RtlSetup::record)});
  return keys;
}

}  // namespace ipusim
