#pragma once

#include "sim/base/trap.hpp"
#include "spec/share.hpp"
#include "support/files.hpp"

namespace ipusim::sim {

/// The devices that simulate a system's other chips. All make the same sequence of calls to `exchange`, as they all
/// know the same about every chip. Once the relay has closed, its calls throw UnrecoverableError.
class Peers {
 public:
  /// What `exchange` throws when another device has failed, or is not at the same point.
  struct Failed : Trap {
    using Trap::Trap;
  };

  Peers(const Share& share, FileDescriptor relay) : share_(share), relay_(std::move(relay)) {}

  [[nodiscard]] const Share& share() const { return share_; }

  /// Gives a part to each rank, this one included, and waits for theirs. `topic` must be the same on all.
  Parts exchange(uint64_t topic, Parts parts);
  /// In place of this device's next exchange. It does not wait.
  void report(const Fault& fault);
  /// What the others take for a run that this rank has given up: its links are down. The value is the rank.
  [[nodiscard]] Fault absence() const;

 private:
  struct Trailer {
    uint64_t topic;
    Fault fault;
  };

  void send(const Trailer& trailer, Parts parts);
  Parts receive();

  Share share_;
  FileDescriptor relay_;
  bool owes_a_read_ = false;
};

}  // namespace ipusim::sim
