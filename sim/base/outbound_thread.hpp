#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "sim/base/transaction.hpp"

namespace ipusim::sim {

/// The SC_THREAD that makes all the transactions that leave the device, so that their targets may wait.
///
/// It does jobs one after another. Like any loosely timed initiator it runs ahead of SystemC's time by the delays that
/// targets annotate, and waits those out when they reach TLM's global quantum. No job may use TBB, which misjudges the
/// depth of a coroutine's stack.
class OutboundThread : public sc_core::sc_module {
 public:
  explicit OutboundThread(const sc_core::sc_module_name& name);

  /// `owner` is the name by which the job can be cancelled.
  void post(const void* owner, std::function<void()> job);
  /// Drops the owner's jobs. If one is waiting in a target, its stack is unwound as soon as that target returns.
  void cancel(const void* owner);
  [[nodiscard]] bool is_cancelled() const { return is_cancelled_; }
  /// Whether any of the owner's jobs has yet to begin.
  [[nodiscard]] bool has_jobs_of(const void* owner) const;

  /// These two are for jobs, and return whether the target answered TLM_OK_RESPONSE. The host may reset the device
  /// while a target waits, so the first lends the target a copy. The second is for data that only jobs can free.
  bool transact(tlm::tlm_fw_transport_if<>& target, uint64_t address, std::span<std::byte> data, bool write);
  bool transact_in_place(tlm::tlm_fw_transport_if<>& target, uint64_t address, std::span<std::byte> data, bool write);

  /// How long the present job's transactions have taken, in delays and waits, since the last call.
  sc_core::sc_time take_latency();
  /// How far the end of the last transaction lies ahead of SystemC's time.
  [[nodiscard]] sc_core::sc_time offset() const;

 private:
  SC_HAS_PROCESS(OutboundThread);

  struct Job {
    const void* owner;
    std::function<void()> action;
  };

  void run();

  std::deque<Job> jobs_;
  sc_core::sc_event posted_;
  bool is_idle_ = false;
  /// The owner of the job that has called a target, until that call returns.
  const void* caller_ = nullptr;
  const void* present_owner_ = nullptr;
  bool is_cancelled_ = false;
  sc_core::sc_time last_end_;
  sc_core::sc_time latency_;
  std::vector<std::byte> copy_;
};

}  // namespace ipusim::sim
