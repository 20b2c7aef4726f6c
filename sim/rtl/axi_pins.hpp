#pragma once

// What the two sides of an AXI4 port share: finding its pins, and checking the channels that the design drives.

#include "sim/rtl/design_bench.hpp"

namespace ipusim::rtl {

/// A pin that a port may lack. Setting an absent one does nothing.
struct OptionalPin {
  std::optional<Pin> pin;

  explicit operator bool() const { return pin.has_value(); }
  [[nodiscard]] uint32_t width() const { return pin ? pin->width : 0; }
  [[nodiscard]] uint64_t get_or(uint64_t absent) const { return pin ? pin->get() : absent; }
  void set(uint64_t value) const {
    if (pin) pin->set(value);
  }
};

/// The pins of one port, by their names in the specification.
class AxiPins {
 public:
  /// A prefix may be written without its last underscore.
  AxiPins(DesignBench& bench, const std::string& prefix);
  /// The prefixes of the design's inputs, or of its outputs, that end in `name`.
  static std::vector<std::string> prefixes(const Bench& bench, bool of_inputs, std::string_view name);

  [[nodiscard]] const std::string& prefix() const { return prefix_; }
  /// A width of 0 stands for any up to 64.
  [[nodiscard]] Pin input(const std::string& name, uint32_t width = 0) const {
    return bench_.input(prefix_ + name, width);
  }
  [[nodiscard]] Pin output(const std::string& name, uint32_t width = 0) const {
    return bench_.output(prefix_ + name, width);
  }
  [[nodiscard]] OptionalPin optional_input(const std::string& name, uint32_t width = 0) const {
    return {bench_.optional_pin(prefix_ + name, true, width)};
  }
  [[nodiscard]] OptionalPin optional_output(const std::string& name, uint32_t width = 0) const {
    return {bench_.optional_pin(prefix_ + name, false, width)};
  }
  /// Finds `wdata` or `rdata`, and checks its width.
  [[nodiscard]] Pin data(const std::string& name, bool is_input) const;
  /// Those of these inputs that exist stay at zero, which is a legal value for each.
  void hold_low(std::initializer_list<const char*> names) const;

 private:
  DesignBench& bench_;
  std::string prefix_;
};

/// Reports broken rules as errors or warnings, or not at all, as the machine says.
class AxiChecker {
 public:
  /// `block` is the design's key in the `rtl` section.
  AxiChecker(const RtlSetup::Attachment& setup, std::string block) : setup_(setup), block_(std::move(block)) {}

  [[nodiscard]] bool is_fatal(AxiRule rule) const {
    return !setup_.warn.contains(rule) && !setup_.waive.contains(rule);
  }
  /// Throws BenchFailure if the rule `is_fatal`.
  void broke(AxiRule rule, const std::string& how) const;

 private:
  const RtlSetup::Attachment& setup_;
  std::string block_;
};

/// A channel whose valid and payload are the design's outputs.
class CheckedChannel {
 public:
  /// `name` is such as "ar", and `payload` has the rest of the names of the pins that it may have.
  CheckedChannel(const AxiPins& pins, const std::string& name, std::initializer_list<const char*> payload);

  Pin valid, ready;

  /// Whether the design offered a beat in the last clock, which was not taken.
  [[nodiscard]] bool is_waiting() const { return is_waiting_; }
  /// After settling, once in each clock: checks that a waiting beat has been held, and returns whether one passes.
  bool passes(const AxiChecker& checker);

 private:
  std::vector<Pin> payload_;
  std::vector<std::byte> held_;
  bool is_waiting_ = false;
};

/// No burst may cross a multiple of this.
constexpr uint64_t axi_page_bytes = 4096;
enum AxiBurstType : uint64_t { fixed_burst, incrementing_burst, wrapping_burst };

}  // namespace ipusim::rtl
