#pragma once

#include <functional>
#include <vector>

#include "support/sockets.hpp"

namespace ipusim::sim {

/// Descriptors to wait for, each with what to do when it is ready.
class Waits {
 public:
  /// A negative descriptor is never ready. With no `events`, only a hang-up counts.
  void add(int descriptor, std::function<void()> action, short events = POLLIN) {
    descriptors_.push_back({descriptor, events});
    actions_.push_back(std::move(action));
  }

  /// Does the action of one that is ready, and forgets all: an action may end what the others refer to.
  /// Those that are ready take turns.
  void serve_one(bool block) {
    const int ready = block ? poll_eagerly(descriptors_, -1) : ::poll(descriptors_.data(), descriptors_.size(), 0);
    for (size_t look = 0; ready > 0 && look < descriptors_.size(); ++look) {
      turn_ = (turn_ + 1) % descriptors_.size();
      if (descriptors_[turn_].revents == 0) continue;
      actions_[turn_]();
      break;
    }
    descriptors_.clear();
    actions_.clear();
  }

 private:
  std::vector<pollfd> descriptors_;
  std::vector<std::function<void()>> actions_;
  size_t turn_ = 0;
};

}  // namespace ipusim::sim
