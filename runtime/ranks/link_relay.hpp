#pragma once

#include <thread>

#include "runtime/ranks/job.hpp"
#include "support/files.hpp"
#include "support/owning_process.hpp"

namespace ipusim {

/// Carries what a device has for the other ranks' devices, and theirs back, on a thread of its own. spec/share.hpp has
/// the protocol. When either side ends, so does the other.
class LinkRelay {
 public:
  /// What this rank has sent to the others.
  struct Traffic {
    int64_t exchanges = 0;
    int64_t bytes = 0;
  };

  /// Throws UnrecoverableError.
  explicit LinkRelay(Job& job);
  LinkRelay(const LinkRelay&) = delete;
  LinkRelay& operator=(const LinkRelay&) = delete;
  ~LinkRelay();

  FileDescriptor take_device_end() { return std::move(device_end_); }
  [[nodiscard]] Job& job() const { return job_; }
  [[nodiscard]] Traffic traffic() const { return {exchanges_, bytes_}; }

 private:
  void relay(const std::stop_token& stop);

  Job& job_;
  int channel_;
  FileDescriptor socket_, device_end_;
  std::atomic<int64_t> exchanges_ = 0, bytes_ = 0;
  OwningProcess owner_;
  std::unique_ptr<std::jthread> thread_;
};

}  // namespace ipusim
