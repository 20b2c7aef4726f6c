#include "tools/sweep/local_run.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>

#include "spec/error.hpp"
#include "spec/files.hpp"
#include "tools/sweep/point_keys.hpp"
#include "tools/sweep/point_runner.hpp"
#include "tools/sweep/row_store.hpp"

namespace ipusim::sweep {
namespace {

using Clock = std::chrono::steady_clock;

int usable_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

class LocalRun {
 public:
  LocalRun(const Sweep& sweep, const LocalOptions& options)
      : options_(options), store_(options.folder / "points"), results_{sweep, list_points(sweep)} {
    for (const Point& point : results_.points) {
      keys_.push_back(point_keys_.of(point));
      results_.rows.push_back(store_.load(keys_.back()));
      if (results_.rows.back().status == Row::Status::pending) pending_.push_back(keys_.size() - 1);
    }
  }

  Results run() {
    // At once, so that an earlier sweep's results never pass for this one's.
    write_results();
    const int jobs = std::min<int>(options_.jobs > 0 ? options_.jobs : usable_cores(), pending_.size());
    std::vector<std::future<void>> workers(jobs);
    for (auto& worker : workers) {
      const int threads = options_.threads > 0 ? options_.threads : std::max(1, usable_cores() / jobs);
      worker = std::async(std::launch::async, &LocalRun::work, this, threads);
    }
    for (auto& worker : workers) {
      while (worker.wait_for(pause_) == std::future_status::timeout) stop_on_error([&] { write_results(); });
    }
    write_results();
    for (auto& worker : workers) worker.get();
    return results_;
  }

 private:
  /// Points that have started still finish, and are kept.
  void stop_on_error(const std::function<void()>& action) {
    try {
      action();
    } catch (...) {
      next_ = pending_.size();
      throw;
    }
  }

  void work(int threads) {
    for (size_t turn = next_++; turn < pending_.size(); turn = next_++) {
      const size_t point = pending_[turn];
      stop_on_error([&] { record(point, run_point(results_.points[point], program_, threads)); });
    }
  }

  void record(size_t point, const Row& row) {
    if (point_keys_.of(results_.points[point]) != keys_[point]) {
      throw InputError("the model, a machine's file or ipusim itself changed during the sweep; run it again");
    }
    const std::lock_guard lock(mutex_);
    store_.store(keys_[point], row);
    results_.rows[point] = row;
    written_ = false;
    if (options_.finished) options_.finished(results_, point);
  }

  /// A large sweep of quick points spends at most a tenth of its time here.
  void write_results() {
    const std::lock_guard lock(mutex_);
    if (std::exchange(written_, true)) return;
    const Clock::time_point start = Clock::now();
    const auto write = [&](const char* name, const std::string& text) {
      write_file(options_.folder / name, std::array{std::as_bytes(std::span(text))});
    };
    write(csv_name, results_csv(results_));
    write(page_name, results_page(results_));
    pause_ = std::max<Clock::duration>(std::chrono::milliseconds(100), 10 * (Clock::now() - start));
  }

  const LocalOptions& options_;
  const std::filesystem::path program_ = std::filesystem::read_symlink("/proc/self/exe");
  PointKeys point_keys_{program_};
  RowStore store_;
  Results results_;
  std::vector<std::string> keys_;
  std::vector<size_t> pending_;
  std::atomic<size_t> next_ = 0;
  Clock::duration pause_{};
  /// Guards the rows, the store and `written_`.
  std::mutex mutex_;
  bool written_ = false;
};

}  // namespace

Results run_locally(const Sweep& sweep, const LocalOptions& options) { return LocalRun(sweep, options).run(); }

}  // namespace ipusim::sweep
