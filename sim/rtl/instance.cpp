#include "sim/rtl/instance.hpp"

namespace ipusim::rtl {

std::string Site::stem() const {
  return fmt::format("{}-{}{}", block, chip.value, tile ? fmt::format("-{}", tile->value) : "");
}

DesignBench& Instance::bench() {
  if (!bench_) bench_.emplace(machine_, plugin_, options_, counts_.clock_cycles);
  return *bench_;
}

void Instance::check() {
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

void Instance::fail(Cycles cycle, const std::string& transaction, const char* why) {
  const std::string place = site_.tile ? fmt::format("tile {}:{}", site_.chip.value, site_.tile->value)
                                       : fmt::format("chip {}", site_.chip.value);
  error_ = fmt::format("rtl.{} on {}, cycle {}, transaction {} ({}): {}", site_.block, place, cycle.value,
                       counts_.transactions, transaction, why);
  finish();
  bench_.reset();
  connected_ = false;
  throw sim::Trap(Fault{.cause = FaultCause::rtl_error,
                        .value = site_.number,
                        .chip = site_.chip,
                        .tile = site_.tile.value_or(TileId{})});
}

}  // namespace ipusim::rtl
