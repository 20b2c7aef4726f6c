#pragma once

#include "tools/conformance/rig.hpp"

namespace ipusim::conformance {

struct Result {
  enum class Verdict : char { passed, failed, skipped };

  const Requirement* requirement;
  Verdict verdict;
  std::string reason;
  double seconds;

  /// Failures with the same cause have one root: a rule that the monitor saw broken, or else their whole reason.
  [[nodiscard]] std::string_view cause() const {
    const size_t rule = reason.find("the rule ");
    return std::string_view(reason).substr(rule == std::string::npos ? 0 : rule);
  }
};

/// Calls its argument with a device that is as at power-on.
using DeviceSource = std::function<void(const std::function<void(const Subject&)>&)>;

/// Checks one requirement in a process of its own, so that a driver's crash or endless loop is only a failure, and a
/// device in this process is left as it was. This process must have one thread.
Result check_apart(const Requirement& requirement, const DeviceSource& source, const ipusim_driver& driver);

/// Those whose names contain the pattern, in which * and ? are wildcards. Throws InputError if there is none.
Requirements select_requirements(const std::string& pattern);

}  // namespace ipusim::conformance
