#include "tools/sweep/sweep_run.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>

#include "support/error.hpp"
#include "support/files.hpp"
#include "tools/sweep/point_keys.hpp"
#include "tools/sweep/point_runner.hpp"
#include "tools/sweep/remote_workers.hpp"
#include "tools/sweep/row_store.hpp"

namespace ipusim::sweep {
namespace {

using Clock = std::chrono::steady_clock;

int usable_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

int threads_of_each(const SweepOptions& options, int jobs) {
  return options.threads > 0 ? options.threads : std::max(1, usable_cores() / jobs);
}

/// A channel for each of a rank's workers.
std::vector<int> channels_for(const SweepOptions& options) {
  std::vector<int> channels(std::max(options.jobs, 1));
  for (int& channel : channels) channel = options.job->new_channel();
  return channels;
}

class SweepRun {
 public:
  SweepRun(const Sweep& sweep, const SweepOptions& options)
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
    const int jobs = std::min<int>(options_.jobs > 0         ? options_.jobs
                                   : options_.job != nullptr ? 1
                                                             : usable_cores(),
                                   pending_.size());
    std::vector<std::future<void>> workers;
    for (int i = 0; i < jobs; ++i) {
      workers.push_back(std::async(std::launch::async, [this, threads = threads_of_each(options_, jobs)] {
        work([&](size_t point) { return run_point(results_.points[point], program_, threads); });
      }));
    }
    if (options_.job != nullptr) add_remote_workers(workers);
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

  void add_remote_workers(std::vector<std::future<void>>& workers) {
    for (const int channel : channels_for(options_)) {
      for (uint32_t rank = 1; rank < options_.job->ranks(); ++rank) {
        workers.push_back(std::async(std::launch::async, [this, rank, channel] {
          RemoteWorker remote(*options_.job, rank, channel);
          work([&](size_t point) { return remote.run(point, keys_[point]); });
        }));
      }
    }
  }

  void work(const std::function<Row(size_t)>& run_one) {
    for (size_t turn = next_++; turn < pending_.size(); turn = next_++) {
      const size_t point = pending_[turn];
      stop_on_error([&] { record(point, run_one(point)); });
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

  const SweepOptions& options_;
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

Results run_sweep(const Sweep& sweep, const SweepOptions& options) { return SweepRun(sweep, options).run(); }

void help_rank_zero(const Sweep& sweep, const SweepOptions& options) {
  const std::vector<Point> points = list_points(sweep);
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const std::vector<int> channels = channels_for(options);
  const int threads = threads_of_each(options, static_cast<int>(channels.size()));
  std::vector<std::future<void>> workers;
  for (const int channel : channels) {
    workers.push_back(std::async(
        std::launch::async, [&, channel] { work_for_rank_zero(*options.job, channel, points, program, threads); }));
  }
  for (auto& worker : workers) worker.get();
}

}  // namespace ipusim::sweep
