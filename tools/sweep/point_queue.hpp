#pragma once

#include <algorithm>
#include <condition_variable>
#include <list>
#include <set>

#include "tools/sweep/sweep.hpp"

namespace ipusim::sweep {

/// The points that wait for a worker. While one point compiles an executable, the others that would share it are held
/// back. Any thread may use it.
class PointQueue {
 public:
  struct Entry {
    size_t point;
    /// Points that share an executable have the same.
    std::string executable;
    /// If the executable could not be made, this is the row that says why, and the point need not be run.
    std::optional<Row> refusal;
  };

  void add(size_t point, std::string executable) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back({point, std::move(executable)});
  }

  /// Waits until a point may start. It has no value once all have been handed out.
  std::optional<Entry> take() {
    std::unique_lock lock(mutex_);
    const auto is_free = [&](const Entry& entry) { return !compiling_.contains(entry.executable); };
    changed_.wait(lock, [&] { return waiting_.empty() || std::ranges::any_of(waiting_, is_free); });
    if (waiting_.empty()) return std::nullopt;
    const auto next = std::ranges::find_if(waiting_, is_free);
    Entry entry = std::move(*next);
    waiting_.erase(next);
    if (const auto outcome = outcomes_.find(entry.executable); outcome != outcomes_.end()) {
      entry.refusal = outcome->second;
    } else {
      compiling_.insert(entry.executable);
    }
    return entry;
  }

  void finish(const Entry& entry, const Row& row) {
    const std::lock_guard lock(mutex_);
    compiling_.erase(entry.executable);
    outcomes_.try_emplace(entry.executable, row.was_refused ? std::optional(row) : std::nullopt);
    changed_.notify_all();
  }

  /// No further point is handed out.
  void abandon() {
    const std::lock_guard lock(mutex_);
    waiting_.clear();
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Entry> waiting_;
  std::set<std::string> compiling_;
  /// For each executable that a point has tried to make, the refusal if there was one.
  std::map<std::string, std::optional<Row>> outcomes_;
};

}  // namespace ipusim::sweep
