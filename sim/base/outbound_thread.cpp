#include "sim/base/outbound_thread.hpp"

#include <algorithm>
#include <utility>

namespace ipusim::sim {
namespace {

/// It is no std::exception, so that nothing on its way takes it for a failure.
struct JobCancelled {};

}  // namespace

OutboundThread::OutboundThread(const sc_core::sc_module_name& name) : sc_module(name) {
  // Jobs evaluate users' RTL, which expects a stack like that of a process.
  constexpr size_t stack_bytes = 8 << 20;
  SC_THREAD(run);
  set_stack_size(stack_bytes);
}

void OutboundThread::post(const void* owner, std::function<void()> job) {
  jobs_.push_back({owner, std::move(job)});
  if (!std::exchange(is_idle_, false)) return;
  // Only a process may notify immediately.
  sc_core::sc_get_status() == sc_core::SC_RUNNING ? posted_.notify() : posted_.notify(sc_core::SC_ZERO_TIME);
}

void OutboundThread::cancel(const void* owner) {
  std::erase_if(jobs_, [&](const Job& job) { return job.owner == owner; });
  is_cancelled_ |= caller_ == owner;
}

bool OutboundThread::has_jobs_of(const void* owner) const {
  return std::ranges::find(jobs_, owner, &Job::owner) != jobs_.end();
}

void OutboundThread::run() {
  while (true) {
    while (jobs_.empty()) {
      is_idle_ = true;
      wait(posted_);
    }
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    present_owner_ = job.owner;
    latency_ = sc_core::SC_ZERO_TIME;
    try {
      job.action();
    } catch (const JobCancelled&) {
      is_cancelled_ = false;
    }
  }
}

bool OutboundThread::transact(tlm::tlm_fw_transport_if<>& target, uint64_t address, std::span<std::byte> data,
                              bool write) {
  copy_.resize(std::max(copy_.size(), data.size()));
  const auto copy = std::span(copy_).first(data.size());
  if (write) std::ranges::copy(data, copy.begin());
  const bool is_ok = transact_in_place(target, address, copy, write);
  if (is_ok && !write) std::ranges::copy(copy, data.begin());
  return is_ok;
}

bool OutboundThread::transact_in_place(tlm::tlm_fw_transport_if<>& target, uint64_t address, std::span<std::byte> data,
                                       bool write) {
  sc_core::sc_time delay = offset();
  const sc_core::sc_time begin = sc_core::sc_time_stamp() + delay;
  caller_ = present_owner_;
  const bool is_ok =
      sim::transact(target, write ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND, address, data, delay);
  last_end_ = std::max(begin, sc_core::sc_time_stamp() + delay);
  latency_ += last_end_ - begin;
  if (offset() != sc_core::SC_ZERO_TIME && offset() >= tlm::tlm_global_quantum::instance().compute_local_quantum())
    wait(offset());
  caller_ = nullptr;
  if (is_cancelled_) throw JobCancelled();  // NOLINT(bugprone-std-exception-baseclass)
  return is_ok;
}

sc_core::sc_time OutboundThread::take_latency() { return std::exchange(latency_, sc_core::SC_ZERO_TIME); }

sc_core::sc_time OutboundThread::offset() const {
  return std::max(last_end_, sc_core::sc_time_stamp()) - sc_core::sc_time_stamp();
}

}  // namespace ipusim::sim
