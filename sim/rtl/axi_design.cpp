#include "sim/rtl/axi_design.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace ipusim::rtl {
namespace {

std::string subordinate_prefix(const Bench& bench, const RtlSetup::Attachment& setup) {
  if (!setup.prefix.empty()) return setup.prefix;
  const std::vector<std::string> prefixes = AxiPins::prefixes(bench, true, "awvalid");
  if (prefixes.empty()) bench.fail("the design has no AXI4 or AXI4-Lite port: no input's name ends in awvalid");
  if (prefixes.size() > 1)
    bench.fail(fmt::format("set 'prefix' to one of the design's ports: {}", fmt::join(prefixes, ", ")));
  return prefixes[0];
}

void tie_input(DesignBench& bench, const std::string& name, uint64_t value) {
  const auto pins = bench.pins();
  const auto found = std::ranges::find_if(pins, [&](const Pin& pin) { return boost::iequals(pin.name, name); });
  const std::vector<std::string_view> undriven = bench.undriven_inputs();
  if (found != pins.end() && found->is_input && std::ranges::find(undriven, found->name) == undriven.end())
    bench.fail(fmt::format("the input '{}' is a clock, a reset or a pin of a port, and cannot be tied", found->name));
  const Pin pin = bench.input(name, found != pins.end() ? found->width : 0);
  if (std::cmp_greater(std::bit_width(value), pin.width))
    bench.fail(fmt::format("the input '{}' has {} bits, and cannot be tied to {}", pin.name, pin.width, value));
  std::memcpy(pin.bytes.data(), &value, std::min(pin.bytes.size(), sizeof(value)));
}

}  // namespace

AxiDesign::AxiDesign(DesignBench& bench, const RtlSetup::Attachment& setup, const std::string& block,
                     AxiSubordinate::Memory memory)
    : bench_(bench),
      checker_(setup, block),
      pins_(bench, subordinate_prefix(bench, setup)),
      manager_(bench, pins_, setup, checker_, bool(memory)) {
  if (memory) find_peripheral_pins(setup, std::move(memory));
  start(setup);
  bench.progress("");
  clock();
}

void AxiDesign::find_peripheral_pins(const RtlSetup::Attachment& setup, AxiSubordinate::Memory memory) {
  std::set<std::string> managers;
  for (const char* name : {"awvalid", "arvalid"}) {
    for (const std::string& prefix : AxiPins::prefixes(bench_, false, name)) managers.insert(prefix);
  }
  if (!setup.manager.empty()) managers = {setup.manager};
  // Of several, none is served until one is named, and their inputs are listed as undriven.
  if (managers.size() == 1) subordinate_.emplace(AxiPins(bench_, *managers.begin()), checker_, std::move(memory));

  if (!setup.interrupt.empty()) interrupt_ = bench_.output(setup.interrupt, 1);
  for (const Pin& pin : bench_.pins()) {
    const bool has_usual_name = boost::iequals(pin.name, "irq") || boost::iequals(pin.name, "interrupt");
    if (!interrupt_ && !pin.is_input && pin.width == 1 && has_usual_name) interrupt_ = pin;
  }
}

void AxiDesign::start(const RtlSetup::Attachment& setup) {
  const auto with_prefix = [&](const std::string& name) {
    return pins_.optional_input(name, 1) ? pins_.prefix() + name : name;
  };
  const std::string clock = with_prefix(setup.clock);
  const auto is_main = [&](const std::string& name) { return boost::iequals(with_prefix(name), clock); };
  for (const auto& [name, ratio] : setup.clocks) {
    if (is_main(name)) ratio_ = ratio;
  }
  for (const auto& [name, ratio] : setup.clocks) {
    if (!is_main(name)) bench_.add_clock(name, ratio.clocks * ratio_.cycles, ratio.cycles * ratio_.clocks);
  }
  for (const auto& [name, level] : setup.resets) bench_.add_reset(name, level == RtlSetup::high);
  const std::string reset = with_prefix(setup.reset);
  for (const std::string& name : {clock, reset}) bench_.input(name, 1);
  for (const auto& [name, value] : setup.tie) tie_input(bench_, name, value);
  bench_.reset(clock, reset, setup.reset_active == RtlSetup::high);
}

void AxiDesign::clock() {
  manager_.drive();
  if (subordinate_) subordinate_->drive();
  bench_.settle();
  manager_.sample();
  if (subordinate_) subordinate_->sample();
  bench_.tick();
}

}  // namespace ipusim::rtl
