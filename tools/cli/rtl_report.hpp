#pragma once

#include <nlohmann/json.hpp>

#include "runtime/device/device.hpp"
#include "runtime/device/management_client.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::cli {

/// What a device's RTL has done, for a command's output.
class RtlReport {
 public:
  explicit RtlReport(const Device& device) {
    try {
      counts_ = ManagementClient(device.management_name(), "the device").rtl_counts();
    } catch (const Error&) {
      // A device in another network namespace has no management socket here, and then nothing is reported.
    }
  }

  [[nodiscard]] Json added_to(Json object) const {
    for (const auto& [block, counts] : counts_) {
      object["rtl"][block] = {{"clock_cycles", counts.clock_cycles},
                              {"transactions", counts.transactions},
                              {"mismatches", counts.mismatches},
                              {"left_to_model", counts.left_to_model}};
    }
    return object;
  }

  void print() const {
    for (const auto& [block, counts] : counts_) {
      fmt::print("rtl             {}: {} transactions in {} clocks{}\n", block, counts.transactions,
                 counts.clock_cycles,
                 counts.left_to_model == 0 ? "" : fmt::format(", and {} left to the model", counts.left_to_model));
    }
  }

  /// Runs `job`. If the RTL stops it, the JSON still has the counts.
  template <typename Job>
  static auto around(const Device& device, bool json, Job job) {
    try {
      return job();
    } catch (const RecoverableError&) {
      const RtlReport report(device);
      if (json && !report.counts_.empty()) set_json_result(report.added_to(Json::object()));
      throw;
    }
  }

 private:
  std::map<std::string, RtlCounts> counts_;
};

}  // namespace ipusim::cli
