#include "sim/rtl/design_bench.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>

#include "sim/rtl/warnings.hpp"
#include "spec/machine/keys.hpp"
#include "support/suggestion.hpp"

namespace ipusim::rtl {
namespace {

constexpr uint64_t wave_units_per_cycle = 10;

}  // namespace

DesignBench::DesignBench(const Machine& machine, const DesignSource& source, BenchOptions options, int64_t& clocks)
    : machine_(machine), options_(std::move(options)), plugin_(source.plugin), random_(options_.seed), clocks_(clocks) {
  if (plugin_ != nullptr) {
    design_ = plugin_->make_design();
    return;
  }
  auto design = std::make_unique<BridgeDesign>(source.bridge, static_cast<int>(machine.setup.rtl.bridge_timeout));
  bridge_ = design.get();
  design_ = std::move(design);
  evaluate();
  plugin_ = &(bridge_plugin_ = bridge_->plugin());
}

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

Pin DesignBench::find(std::string_view name, uint32_t width, bool is_input) {
  const char* direction = is_input ? "input" : "output";
  std::vector<std::string> names;
  for (const Pin& pin : pins()) {
    if (pin.is_input != is_input) continue;
    if (!boost::iequals(names.emplace_back(pin.name), name)) continue;
    if (is_input) driven_.insert(pin.name);
    if (width == 0 ? pin.width <= 64 : pin.width == width) return pin;
    fail(fmt::format("the {} '{}' of {} has {} bits, and needs {}", direction, pin.name, plugin_->top, pin.width,
                     width == 0 ? "at most 64" : std::to_string(width)));
  }
  fail(fmt::format("{} has no {} '{}'; {}", plugin_->top, direction, name, suggestion(name, names)));
}

std::optional<Pin> DesignBench::optional_pin(std::string_view name, bool is_input, uint32_t width) {
  if (std::ranges::none_of(pins(), [&](const Pin& pin) { return boost::iequals(pin.name, name); })) return std::nullopt;
  return find(name, width, is_input);
}

std::vector<std::string_view> DesignBench::undriven_inputs() const {
  std::vector<std::string_view> names;
  for (const Pin& pin : pins()) {
    if (pin.is_input && !driven_.contains(pin.name)) names.push_back(pin.name);
  }
  return names;
}

void DesignBench::add_clock(std::string_view name, int64_t edges, int64_t periods) {
  if (!options_.vectors.empty()) fail("vectors can be written only for a design with one clock");
  const Pin pin = input(name, 1);
  pin.set(0);
  added_clocks_.add(pin, edges, periods);
}

int64_t DesignBench::setting(std::string_view key) const {
  const auto found = std::ranges::find(machine_keys(), key, &MachineKey::path);
  if (found == machine_keys().end())
    fail(fmt::format("the transactor asks for '{}', which is no key of a machine", key));
  return found->get(machine_);
}

void DesignBench::reset(std::string_view clock, std::string_view reset, bool active_high) {
  clock_ = input(clock, 1);
  add_reset(reset, active_high);
  other_clocks_ = std::exchange(added_clocks_, {});
  const int64_t clocks = 16 * other_clocks_.longest_period();
  if (!options_.vectors.empty() && !vectors_) vectors_.emplace(options_.vectors, plugin_->top, pins(), clock_.name);
  for (const auto& [pin, is_high] : resets_) pin.set(is_high ? 1 : 0);
  in_reset_ = true;
  for (int64_t i = 0; i < clocks; ++i) {
    waited_ = 0;
    tick();
  }
  in_reset_ = false;
  for (const auto& [pin, is_high] : std::exchange(resets_, {})) pin.set(is_high ? 0 : 1);
}

void DesignBench::evaluate() {
  if (const char* why = design_->evaluate())
    fail(bridge_ != nullptr ? why : fmt::format("the design stopped itself: {}", why));
}

void DesignBench::warn_of_unknowns() {
  if (const bridge::Port* port = bridge_->unknown_output())
    warn_once(plugin_->top + port->name,
              fmt::format("the output {} of {} has X or Z bits, which are read as zeros", port->name, plugin_->top));
}

void DesignBench::settle() {
  if (clock_.width == 0) fail("the transactor has not named a clock, with Bench::reset");
  clock_.set(0);
  evaluate();
  settled_ = true;
}

void DesignBench::tick() {
  // An event-driven simulator must see the inputs change before the clock does.
  if (!settled_ || dumping_ || vectors_ || bridge_ != nullptr) settle();
  if (bridge_ != nullptr && !in_reset_) warn_of_unknowns();
  if (waited_++ == machine_.setup.rtl.timeout)
    fail(fmt::format("it timed out: {} did not come in {} clocks", awaited_, machine_.setup.rtl.timeout));
  if (vectors_) vectors_->add(!in_reset_);
  if (other_clocks_.empty()) {
    if (dumping_) design_->dump(cycle_ * wave_units_per_cycle);
    clock_.set(1);
    evaluate();
    if (dumping_) design_->dump(cycle_ * wave_units_per_cycle + wave_units_per_cycle / 2);
  } else {
    tick_with_other_clocks();
  }
  if (dumping_) dumped_until_ = ++cycle_;
  settled_ = false;
  ++clocks_;
}

void DesignBench::tick_with_other_clocks() {
  constexpr int64_t units = 1000;
  int64_t dumped = cycle_ * units;
  if (dumping_) design_->dump(dumped);
  other_clocks_.run_period(clock_, [&](double part) {
    evaluate();
    const int64_t time = cycle_ * units + 1 + static_cast<int64_t>(part * (units - 1));
    if (dumping_ && std::exchange(dumped, time) < time) design_->dump(time);
  });
}

void DesignBench::progress(std::string_view next) {
  waited_ = 0;
  awaited_ = next;
}

}  // namespace ipusim::rtl
