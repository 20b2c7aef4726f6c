#include "sim/rtl/axi_pins.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "sim/rtl/warnings.hpp"

namespace ipusim::rtl {

AxiPins::AxiPins(DesignBench& bench, const std::string& prefix) : bench_(bench), prefix_(prefix) {
  const auto fits = [&](const Pin& pin) {
    return boost::iequals(pin.name, prefix + "_awvalid") || boost::iequals(pin.name, prefix + "_arvalid");
  };
  if (std::ranges::any_of(bench.pins(), fits)) prefix_ += '_';
}

std::vector<std::string> AxiPins::prefixes(const Bench& bench, bool of_inputs, std::string_view name) {
  std::vector<std::string> found;
  for (const Pin& pin : bench.pins()) {
    if (pin.is_input == of_inputs && boost::iends_with(pin.name, name))
      found.emplace_back(pin.name.substr(0, pin.name.size() - name.size()));
  }
  return found;
}

Pin AxiPins::data(const std::string& name, bool is_input) const {
  const auto pins = bench_.pins();
  const auto pin = std::ranges::find_if(pins, [&](const Pin& one) { return boost::iequals(one.name, prefix_ + name); });
  const uint32_t width = pin != pins.end() ? pin->width : 32;
  if (width < 32 || width > 512 || !std::has_single_bit(width))
    bench_.fail(fmt::format("{} has {} bits, and needs 32, 64, 128, 256 or 512", pin->name, width));
  return is_input ? input(name, width) : output(name, width);
}

void AxiPins::hold_low(std::initializer_list<const char*> names) const {
  for (const Pin& pin : bench_.pins()) {
    const auto is_it = [&](const char* name) { return boost::iequals(pin.name, prefix_ + name); };
    if (pin.is_input && std::ranges::any_of(names, is_it)) bench_.input(pin.name, pin.width);
  }
}

void AxiChecker::broke(AxiRule rule, const std::string& how) const {
  const std::string_view name = axi_rule_names.at(static_cast<size_t>(rule));
  if (is_fatal(rule))
    throw BenchFailure("it breaks the AXI rule {}: {}. To go on, put the rule in rtl.{}.warn or .waive", name, how,
                       block_);
  if (!setup_.waive.contains(rule))
    warn_once(fmt::format("{}.{}", block_, name), fmt::format("rtl.{} breaks the AXI rule {}: {}", block_, name, how));
}

CheckedChannel::CheckedChannel(const AxiPins& pins, const std::string& name, std::initializer_list<const char*> payload)
    : valid(pins.output(name + "valid", 1)), ready(pins.input(name + "ready", 1)) {
  for (const std::string_view field : payload) {
    const std::string whole = name + std::string(field);
    const std::optional<Pin> pin = field == "data" ? pins.data(whole, false) : pins.optional_output(whole).pin;
    if (pin) payload_.push_back(*pin);
  }
}

bool CheckedChannel::passes(const AxiChecker& checker) {
  if (is_waiting_ && !valid.high())
    checker.broke(AxiRule::valid_holds, fmt::format("{} fell before {} was high", valid.name, ready.name));
  if (is_waiting_ && valid.high()) {
    auto held = held_.begin();
    for (const Pin& pin : payload_) {
      if (!std::equal(pin.bytes.begin(), pin.bytes.end(), held))
        checker.broke(AxiRule::payload_holds,
                      fmt::format("{} changed while {} waited for {}", pin.name, valid.name, ready.name));
      held += std::ssize(pin.bytes);
    }
  }
  is_waiting_ = valid.high() && !ready.high();
  if (is_waiting_) {
    held_.clear();
    for (const Pin& pin : payload_) held_.insert(held_.end(), pin.bytes.begin(), pin.bytes.end());
  }
  return valid.high() && ready.high();
}

}  // namespace ipusim::rtl
