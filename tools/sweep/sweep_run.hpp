#pragma once

#include <filesystem>
#include <functional>

#include "runtime/ranks/job.hpp"
#include "tools/sweep/results.hpp"

namespace ipusim::sweep {

constexpr const char* csv_name = "results.csv";
constexpr const char* json_name = "results.json";
constexpr const char* page_name = "plots.html";

struct SweepOptions {
  std::filesystem::path folder;
  /// Points at a time on each rank, or 0 for one a core, and one a rank in a job.
  int jobs = 0;
  /// Of each point, or 0 to share the cores between the jobs.
  int threads = 0;
  /// Called for each point that has been run, once its row is stored. One thread calls it at a time.
  std::function<void(const Results& so_far, size_t point)> finished;
  /// If set, its other ranks run points too.
  Job* job = nullptr;
};

/// Runs those points for which the folder has no row, and keeps its CSV file, JSON file and page up to date.
/// Throws InputError if the folder cannot be written, or if a file that a point uses changes under it.
Results run_sweep(const Sweep& sweep, const SweepOptions& options);

/// What those other ranks call meanwhile, with the same sweep and options.
void help_rank_zero(const Sweep& sweep, const SweepOptions& options);

}  // namespace ipusim::sweep
