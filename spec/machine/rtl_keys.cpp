// The keys of a machine's `rtl` section.

#include <boost/algorithm/string/trim.hpp>
#include <fmt/format.h>

#include <algorithm>

#include "spec/machine/quantity.hpp"
#include "spec/machine/setup_keys.hpp"
#include "support/error.hpp"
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

SetupKey choice(const std::string& path, const SetupField<int64_t>& field, const std::vector<std::string>& words) {
  const auto read = [=](RtlSetup& setup, const YAML::Node& node) {
    const std::string text = text_of(node);
    const auto word = std::ranges::find(words, text);
    if (word == words.end()) throw InputError("{} cannot be '{}'; {}", path, text, suggestion(text, words));
    field(setup) = word - words.begin();
  };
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
  const auto read = [](RtlSetup& setup, const YAML::Node& node) {
    if (!node.IsSequence() || node.size() != 2)
      throw InputError("rtl.window is its first and last cycle, such as [1000, 2000]");
    const int64_t never = RtlSetup().window[1];
    setup.window[0] = count_of(node[0], 0, never);
    setup.window[1] = count_of(node[1], setup.window[0], never);
  };
  return key("rtl.window", true, read,
             [](const Setup& setup) { return fmt::format("[{}]", fmt::join(setup.rtl.window, ", ")); });
}

template <typename Section, typename Value>
SetupField<Value> within(Section RtlSetup::*section, Value Section::*member) {
  return [=](RtlSetup& setup) -> Value& { return setup.*section.*member; };
}

}  // namespace

std::vector<SetupKey> rtl_keys() {
  using Block = RtlSetup::Block;
  using Attachment = RtlSetup::Attachment;
  constexpr int64_t most_clocks = 100'000'000;
  std::vector<SetupKey> keys;
  for (const ReplaceableBlock& block : replaceable_blocks) {
    const std::string word(block.name);
    keys.push_back(choice("rtl." + word, within(block.setup, &Block::mode), {"none", "lockstep", "replace"}));
    keys.push_back(file("rtl.plugins." + word, within(block.setup, &Block::plugin)));
  }
  for (const auto& [path, port] :
       {std::pair<std::string, Attachment RtlSetup::*>{"rtl.peripheral.", &RtlSetup::peripheral},
        {"rtl.streaming_memory.", &RtlSetup::streaming_memory}}) {
    keys.insert(keys.end(), {file(path + "plugin", within(port, &Attachment::plugin)),
                             name(path + "prefix", within(port, &Attachment::prefix)),
                             name(path + "clock", within(port, &Attachment::clock)),
                             name(path + "reset", within(port, &Attachment::reset)),
                             choice(path + "reset_active", within(port, &Attachment::reset_active), {"low", "high"}),
                             count_key(path + "run_on", within(port, &Attachment::run_on), 0, most_clocks)});
  }
  keys.insert(keys.end(), {tiles_key(), choice("rtl.compare", &RtlSetup::compare, {"all", "data"}),
                           count_key("rtl.timeout", &RtlSetup::timeout, 1, most_clocks),
                           file("rtl.waves", &RtlSetup::waves), window_key(), file("rtl.record", &RtlSetup::record)});
  return keys;
}

}  // namespace ipusim
