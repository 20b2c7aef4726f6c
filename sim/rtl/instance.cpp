#include "sim/rtl/instance.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include "sim/rtl/plugin_loader.hpp"
#include "sim/rtl/warnings.hpp"
#include "support/sockets.hpp"

namespace ipusim::rtl {

std::string Site::stem() const {
  return fmt::format("{}-{}{}", block, chip.value, tile ? fmt::format("-{}", tile->value) : "");
}

DesignSource Site::source(const std::string& plugin, const std::string& bridge) const {
  if (bridge.empty()) return {&load_plugin(plugin)};
  std::string path = boost::replace_all_copy(bridge, "{chip}", std::to_string(chip.value));
  boost::replace_all(path, "{tile}", std::to_string(tile.value_or(TileId{}).value));
  // This refuses a path that is too long.
  SocketAddress::of_path(path);
  return {nullptr, path};
}

DesignBench& Instance::bench() {
  if (!bench_) bench_.emplace(machine_, source_, options_, counts_.clock_cycles);
  return *bench_;
}

void Instance::warn_of_undriven_inputs() {
  const std::vector<std::string_view> undriven = bench().undriven_inputs();
  if (undriven.empty()) return;
  const std::string text = fmt::format("rtl.{}: nothing drives these inputs of {}, which stay at zero: {}", site_.block,
                                       bench().plugin().top, fmt::join(undriven, ", "));
  warn_once(text, text);
}

void Instance::check() {
  if (source_.plugin == nullptr) return;
  try {
    connect(bench());
  } catch (const BenchFailure& failure) {
    throw InputError("rtl.{}: {}", site_.block, failure.what());
  }
  forget();
}

void Instance::finish() {
  if (bench_) bench_->finish();
}

void Instance::forget() {
  bench_.reset();
  connected_ = false;
  counts_ = {};
}

void Instance::fail(Cycles cycle, const std::string& transaction, const BenchFailure& failure) {
  if (dynamic_cast<const Mismatch*>(&failure) != nullptr) ++counts_.mismatches;
  const std::string place = site_.tile ? fmt::format("tile {}:{}", site_.chip.value, site_.tile->value)
                                       : fmt::format("chip {}", site_.chip.value);
  error_ = fmt::format("rtl.{} on {}, cycle {}, transaction {} ({}): {}", site_.block, place, cycle.value,
                       counts_.transactions, transaction, failure.what());
  finish();
  bench_.reset();
  connected_ = false;
  throw sim::Trap(Fault{.cause = FaultCause::rtl_error,
                        .value = site_.number,
                        .chip = site_.chip,
                        .tile = site_.tile.value_or(TileId{})});
}

}  // namespace ipusim::rtl
