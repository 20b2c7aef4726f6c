#include "tools/sweep/sweep_run.hpp"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <future>

#include "spec/machine/keys.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "tools/sweep/limits.hpp"
#include "tools/sweep/point_keys.hpp"
#include "tools/sweep/point_queue.hpp"
#include "tools/sweep/point_runner.hpp"
#include "tools/sweep/remote_workers.hpp"
#include "tools/sweep/row_store.hpp"
#include "tools/sweep/search.hpp"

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

std::string this_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

/// The folder in which one rank's points leave their executables for each other. It lasts as long as the sweep. Its
/// path is empty if no two points can have the same executable.
class SharedExecutables {
 public:
  SharedExecutables(const Sweep& sweep, const SweepOptions& options) {
    const auto is_a_cost = [](const Axis& axis) {
      const auto key = std::ranges::find(machine_keys(), axis.name, &MachineKey::path);
      return axis.values.size() > 1 && key != machine_keys().end() && key->role == MachineKey::Role::cost;
    };
    if (!sweep.unplanned_keys.empty() || std::ranges::any_of(sweep.axes, is_a_cost)) {
      const uint32_t rank = options.job != nullptr ? options.job->rank() : 0;
      path = std::filesystem::absolute(options.folder / "points" / fmt::format("executables-{}", rank));
    }
  }
  SharedExecutables(const SharedExecutables&) = delete;
  SharedExecutables& operator=(const SharedExecutables&) = delete;
  ~SharedExecutables() {
    if (std::error_code ignored; !path.empty()) std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path;
};

class SweepRun {
 public:
  SweepRun(const Sweep& sweep, const SweepOptions& options)
      : options_(options), store_(options.folder / "points"), executables_(sweep, options), results_{sweep} {
    if (options.job == nullptr) return;
    for (const int channel : channels_for(options)) {
      for (uint32_t rank = 1; rank < options.job->ranks(); ++rank) remote_.emplace_back(*options.job, rank, channel);
    }
  }

  Results run() {
    const Sweep& sweep = results_.sweep;
    if (!sweep.search || count_points(sweep) <= static_cast<double>(sweep.search->points)) {
      run_round(list_points(sweep));
      return results_;
    }
    run_round({});
    for (std::vector<Point> next; !(next = next_points(results_, program_)).empty();) run_round(std::move(next));
    return results_;
  }

 private:
  /// Returns false if the point must be run.
  bool add(Point point) {
    keys_.push_back(point_keys_.of(point));
    const std::optional<Row> too_large = excluded_by_area(results_.sweep, point);
    const Row row = too_large ? *too_large : within_power(results_.sweep, store_.load(keys_.back()));
    const bool is_known = row.status != Row::Status::pending;
    if (!is_known)
      queue_.add(keys_.size() - 1, executables_.path.empty() ? keys_.back() : point_keys_.of_executable(point));
    results_.kept += is_known && !too_large ? 1 : 0;
    results_.points.push_back(std::move(point));
    results_.rows.push_back(row);
    return is_known;
  }

  void run_round(std::vector<Point> points) {
    int pending = 0;
    for (Point& point : points) pending += add(std::move(point)) ? 0 : 1;
    // At once, so that an earlier sweep's results never pass for this one's.
    written_ = false;
    write_results();
    const int jobs = std::min(options_.jobs > 0         ? options_.jobs
                              : options_.job != nullptr ? 1
                                                        : usable_cores(),
                              pending);
    const Runner runner{program_, threads_of_each(options_, std::max(jobs, 1)), executables_.path};
    std::vector<std::future<void>> workers;
    const auto start = [&](const std::function<Row(size_t)>& run_one) {
      workers.push_back(std::async(std::launch::async, [this, run_one] { work(run_one); }));
    };
    for (int i = 0; i < jobs; ++i) start([&](size_t point) { return runner.run(results_.points[point]); });
    for (RemoteWorker& remote : remote_)
      start([&](size_t point) { return remote.run(results_.points[point], keys_[point]); });
    for (auto& worker : workers) {
      while (worker.wait_for(pause_) == std::future_status::timeout) stop_on_error([&] { write_results(); });
    }
    write_results();
    for (auto& worker : workers) worker.get();
  }

  /// Points that have started still finish, and are kept.
  void stop_on_error(const std::function<void()>& action) {
    try {
      action();
    } catch (...) {
      queue_.abandon();
      throw;
    }
  }

  void work(const std::function<Row(size_t)>& run_one) {
    while (const std::optional<PointQueue::Entry> entry = queue_.take()) {
      stop_on_error([&] {
        const Row row = entry->refusal ? *entry->refusal : run_one(entry->point);
        record(entry->point, row);
        queue_.finish(*entry, row);
      });
    }
  }

  void record(size_t point, const Row& row) {
    if (point_keys_.of(results_.points[point]) != keys_[point]) {
      throw InputError("the model, a machine's file or ipusim itself changed during the sweep; run it again");
    }
    const std::lock_guard lock(mutex_);
    store_.store(keys_[point], row);
    results_.rows[point] = within_power(results_.sweep, row);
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
    write(json_name, results_json(results_));
    write(page_name, results_page(results_));
    pause_ = std::max<Clock::duration>(std::chrono::milliseconds(100), 10 * (Clock::now() - start));
  }

  const SweepOptions& options_;
  const std::string program_ = this_program();
  PointKeys point_keys_{program_};
  RowStore store_;
  SharedExecutables executables_;
  std::list<RemoteWorker> remote_;
  Results results_;
  std::vector<std::string> keys_;
  PointQueue queue_;
  Clock::duration pause_{};
  /// Guards the rows, the store and `written_`.
  std::mutex mutex_;
  bool written_ = false;
};

}  // namespace

Results run_sweep(const Sweep& sweep, const SweepOptions& options) { return SweepRun(sweep, options).run(); }

void help_rank_zero(const Sweep& sweep, const SweepOptions& options) {
  const SharedExecutables executables(sweep, options);
  const std::vector<int> channels = channels_for(options);
  const Runner runner{this_program(), threads_of_each(options, static_cast<int>(channels.size())), executables.path};
  std::vector<std::future<void>> workers;
  for (const int channel : channels) {
    workers.push_back(
        std::async(std::launch::async, [&, channel] { work_for_rank_zero(*options.job, channel, sweep, runner); }));
  }
  for (auto& worker : workers) worker.get();
}

}  // namespace ipusim::sweep
