#pragma once

/// @file
/// Messages between the ranks of an MPI job that share the simulation of one system. docs/hosts.md is the manual.

#include <atomic>
#include <stop_token>

#include "spec/share.hpp"

namespace ipusim {

class Messenger;

/// The processes that `mpirun` has started. Any thread may use it, one at a time on a channel.
/// A call that waits throws UnrecoverableError if the rank that it waits for exits, or if `stop` is requested.
class Job {
 public:
  /// Returns the job that this process is a rank of. It is null for a process on its own, with IPUSIM_MPI=0, or in a
  /// child forked from a rank. The first call starts MPI, and waits for the other ranks to make theirs. It then sets
  /// IPUSIM_MPI=0 for child processes. Throws InputError if ipusim was built without MPI.
  static Job* launched();

  [[nodiscard]] uint32_t rank() const;
  [[nodiscard]] uint32_t ranks() const;

  /// Returns a new channel, whose messages keep their order. All ranks must make their channels in the same order.
  int new_channel() { return ++channels_; }

  /// Sends a message to rank `to`, without waiting for it to arrive.
  void send(int channel, uint32_t to, std::string bytes);
  /// Waits for the next message from rank `from` on the channel, and returns it.
  std::string receive(int channel, uint32_t from, const std::stop_token& stop = {});
  /// Waits until what was sent has gone.
  void flush(int channel, uint32_t to, const std::stop_token& stop = {});
  /// Closes the channel. A rank that waits for this one on it, now or later, gets an UnrecoverableError.
  void close(int channel);

  /// Performs an all-to-all: it sends a part to each rank, this one included, and returns the part from each.
  Parts exchange(int channel, Parts parts, const std::stop_token& stop = {});
  /// Returns every rank's bytes on rank 0, and nothing on the other ranks. It uses the job's own channel.
  Parts gather(std::string bytes);
  /// Returns rank 0's bytes on every rank. It uses the job's own channel.
  std::string broadcast(const std::string& bytes);
  /// Throws InputError on every rank, naming `what`, unless all give the same bytes.
  void check_same(std::string_view what, const std::string& bytes);

 private:
  static constexpr int own_channel = 1;

  explicit Job(Messenger& messenger) : messenger_(messenger) {}

  Messenger& messenger_;
  std::atomic<int> channels_ = own_channel;
};

}  // namespace ipusim
