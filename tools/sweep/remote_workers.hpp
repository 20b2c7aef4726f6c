#pragma once
// Running a sweep's points on the other ranks of a job. Rank 0 hands them out one at a time, and keeps all the results,
// so the ranks need no common folder.

#include "runtime/ranks/job.hpp"
#include "tools/sweep/point_runner.hpp"

namespace ipusim::sweep {

/// Rank 0's end of one of another rank's workers. Destroying it lets that worker finish.
class RemoteWorker {
 public:
  RemoteWorker(Job& job, uint32_t rank, int channel) : job_(job), rank_(rank), channel_(channel) {}
  RemoteWorker(const RemoteWorker&) = delete;
  RemoteWorker& operator=(const RemoteWorker&) = delete;
  ~RemoteWorker();

  /// Throws InputError if the point has another key there, and UnrecoverableError if the rank has gone.
  Row run(const Point& point, const std::string& key);

 private:
  Job& job_;
  uint32_t rank_;
  int channel_;
};

/// The other end: runs the points that rank 0 asks for on a channel, until it has no more.
void work_for_rank_zero(Job& job, int channel, const Sweep& sweep, const Runner& runner);

}  // namespace ipusim::sweep
