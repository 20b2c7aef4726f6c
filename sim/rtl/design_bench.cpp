#include "sim/rtl/design_bench.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>

#include "spec/machine/keys.hpp"
#include "support/suggestion.hpp"

namespace ipusim::rtl {
namespace {

constexpr uint64_t wave_units_per_cycle = 10;

}  // namespace

DesignBench::DesignBench(const Machine& machine, const Plugin& plugin, BenchOptions options, int64_t& clocks)
    : machine_(machine),
      top_(plugin.top),
      options_(std::move(options)),
      design_(plugin.make_design()),
      random_(options_.seed),
      clocks_(clocks) {}

void DesignBench::begin(Cycles cycle) {
  const auto [first, last] = machine_.setup.rtl.window;
  dumping_ = !options_.waves.empty() && cycle.value >= first && cycle.value <= last;
  if (dumping_ && !std::exchange(waves_open_, true)) design_->open_waves(options_.waves);
  // Outside the window, the clocks that take none of the chip's time must not add up.
  cycle_ = dumping_ ? std::max(dumped_until_, cycle.value) : 0;
  progress("an answer");
}

void DesignBench::finish() {
  if (std::exchange(waves_open_, false)) design_->close_waves();
  dumping_ = false;
  if (vectors_) vectors_->flush();
}

Pin DesignBench::find(std::string_view name, uint32_t width, bool is_input) const {
  const char* direction = is_input ? "input" : "output";
  std::vector<std::string> names;
  for (const Pin& pin : pins()) {
    if (pin.is_input != is_input) continue;
    if (!boost::iequals(names.emplace_back(pin.name), name)) continue;
    if (width == 0 ? pin.width <= 64 : pin.width == width) return pin;
    fail(fmt::format("the {} '{}' of {} has {} bits, and needs {}", direction, pin.name, top_, pin.width,
                     width == 0 ? "at most 64" : std::to_string(width)));
  }
  fail(fmt::format("{} has no {} '{}'; {}", top_, direction, name, suggestion(name, names)));
}

int64_t DesignBench::setting(std::string_view key) const {
  const auto found = std::ranges::find(machine_keys(), key, &MachineKey::path);
  if (found == machine_keys().end())
    fail(fmt::format("the transactor asks for '{}', which is no key of a machine", key));
  return found->get(machine_);
}

void DesignBench::reset(std::string_view clock, std::string_view reset, bool active_high) {
  constexpr int clocks = 16;
  clock_ = input(clock, 1);
  const Pin pin = input(reset, 1);
  if (!options_.vectors.empty() && !vectors_) vectors_.emplace(options_.vectors, top_, pins(), clock_.name);
  pin.set(active_high ? 1 : 0);
  in_reset_ = true;
  for (int i = 0; i < clocks; ++i) {
    waited_ = 0;
    tick();
  }
  in_reset_ = false;
  pin.set(active_high ? 0 : 1);
}

void DesignBench::evaluate() {
  if (const char* why = design_->evaluate()) fail(fmt::format("the design stopped itself: {}", why));
}

void DesignBench::settle() {
  if (clock_.width == 0) fail("the transactor has not named a clock, with Bench::reset");
  clock_.set(0);
  evaluate();
  settled_ = true;
}

void DesignBench::tick() {
  if (!settled_ || dumping_ || vectors_) settle();
  if (waited_++ == machine_.setup.rtl.timeout)
    fail(fmt::format("it timed out: {} did not come in {} clocks", awaited_, machine_.setup.rtl.timeout));
  if (vectors_) vectors_->add(!in_reset_);
  if (dumping_) design_->dump(cycle_ * wave_units_per_cycle);
  clock_.set(1);
  evaluate();
  if (dumping_) {
    design_->dump(cycle_ * wave_units_per_cycle + wave_units_per_cycle / 2);
    dumped_until_ = ++cycle_;
  }
  settled_ = false;
  ++clocks_;
}

void DesignBench::progress(std::string_view next) {
  waited_ = 0;
  awaited_ = next;
}

}  // namespace ipusim::rtl
