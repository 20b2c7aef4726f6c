#pragma once

#include <atomic>
#include <stop_token>

#include "spec/share.hpp"

namespace ipusim {

class Messenger;

/// The processes that `mpirun` has started. Any thread may use it, one at a time on a channel.
/// A call that waits throws UnrecoverableError if the rank that it waits for exits, or if `stop` is requested.
class Job {
 public:
  /// Null for a process on its own, or with IPUSIM_MPI=0, or forked from a rank. The first call starts MPI, and waits
  /// for the other ranks to make theirs. It then sets IPUSIM_MPI=0 for child processes. Throws InputError if ipusim was
  /// built without MPI.
  static Job* launched();

  [[nodiscard]] uint32_t rank() const;
  [[nodiscard]] uint32_t ranks() const;

  /// Messages of one channel keep their order. All ranks must make their channels in the same order.
  int new_channel() { return ++channels_; }

  /// It does not wait.
  void send(int channel, uint32_t to, std::string bytes);
  std::string receive(int channel, uint32_t from, const std::stop_token& stop = {});
  /// Waits until what was sent has gone.
  void flush(int channel, uint32_t to, const std::stop_token& stop = {});
  /// Whoever waits for this rank on the channel, now or later, gets an error.
  void close(int channel);

  /// Gives a part to each rank, this one included, and returns theirs.
  Parts exchange(int channel, Parts parts, const std::stop_token& stop = {});
  /// On the program's own channel: every rank's bytes on rank 0, and nothing on the others.
  Parts gather(std::string bytes);
  /// The same the other way: rank 0's bytes, everywhere.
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
