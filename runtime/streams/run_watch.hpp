#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>

namespace ipusim {

/// What other threads can see of a run and do to it: which ring it waits for, and a request to stop.
class RunWatch {
 public:
  /// In place of a ring.
  static constexpr int64_t nothing = -1;
  static constexpr int64_t device = -2;

  [[nodiscard]] std::stop_token token() const { return stop_.get_token(); }

  void request_stop() {
    if (!stop_.stop_requested()) stopped_at_ = ring_.load();
    stop_.request_stop();
  }

  void waiting_for(int64_t ring) {
    ++waits_;
    ring_ = ring;
  }
  [[nodiscard]] int64_t ring() const { return ring_; }
  /// The ring that was awaited when the stop came.
  [[nodiscard]] int64_t stopped_at() const { return stopped_at_; }
  [[nodiscard]] bool timed_out() const { return timed_out_; }

  /// While the thread lives, it stops the run if one wait outlasts `timeout`.
  std::jthread guard_against_stalls(std::chrono::milliseconds timeout) {
    return std::jthread([this, timeout](const std::stop_token& done) {
      constexpr int looks = 8;
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any alarm;
      uint64_t seen = waits_;
      for (int unchanged = 0; unchanged < looks;) {
        alarm.wait_for(lock, done, std::chrono::microseconds(timeout) / looks, [] { return false; });
        if (done.stop_requested()) return;
        unchanged = ring_ >= 0 && waits_ == seen ? unchanged + 1 : 0;
        seen = waits_;
      }
      timed_out_ = true;
      request_stop();
    });
  }

 private:
  std::stop_source stop_;
  std::atomic<uint64_t> waits_ = 0;
  std::atomic<int64_t> ring_ = nothing;
  std::atomic<int64_t> stopped_at_ = nothing;
  std::atomic<bool> timed_out_ = false;
};

}  // namespace ipusim
