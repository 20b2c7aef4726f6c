#pragma once

// The checks that infeed and outfeed queues share. Each throws InputError.

#include <atomic>
#include <mutex>

#include "runtime/executable/executable.hpp"
#include "support/owning_process.hpp"

namespace ipusim {

inline std::shared_ptr<const std::string> queue_name(std::string name, uint32_t replication_factor) {
  if (name.empty()) throw InputError("a queue needs a name");
  if (replication_factor < 1 || replication_factor > max_chips) {
    throw InputError("queue '{}' has a replication factor of {}, which must be from 1 to {}", name, replication_factor,
                     max_chips);
  }
  return std::make_shared<const std::string>(std::move(name));
}

/// Guards a queue's state. Once an engine has the queue, a run's thread may hold the lock at the moment of a fork, and
/// the child would wait for it for ever. So the queue then belongs to that engine's process.
class QueueMutex {
 public:
  /// For when the queue is connected.
  void tie_to_this_process() {
    const std::lock_guard lock(*this);
    if (!tied_) owner_ = {};
    tied_ = true;
  }

  void lock() {
    if (tied_) owner_.check("the queue");
    mutex_.lock();
  }
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  std::atomic<bool> tied_ = false;
  OwningProcess owner_;
};

inline void check_replication_factor(const std::string& queue, uint32_t factor, uint32_t replicas) {
  if (factor != replicas)
    throw InputError("queue '{}' was made for a replication factor of {}, but the program's is {}", queue, factor,
                     replicas);
}

/// The streams of a queue's members, in order.
inline std::vector<StreamInfo> queue_streams(const Executable& executable, const std::string& queue, bool to_host,
                                             uint32_t replication_factor) {
  std::vector<StreamInfo> streams = executable.streams;
  std::erase_if(streams, [&](const StreamInfo& stream) { return stream.queue != queue || stream.to_host != to_host; });
  if (streams.empty())
    throw InputError("the program has no {} queue named '{}'", to_host ? "outfeed" : "infeed", queue);
  check_replication_factor(queue, replication_factor, executable.replicas);
  return streams;
}

}  // namespace ipusim
