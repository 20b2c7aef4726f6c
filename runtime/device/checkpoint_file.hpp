#pragma once

#include "runtime/device/checkpoint_options.hpp"
#include "runtime/device/dma_queue.hpp"
#include "spec/checkpoint_format.hpp"

// A checkpoint's file has a preamble, a piece with the host's state, and then the device's pieces.
namespace ipusim::checkpoint {

struct Preamble {
  std::array<char, 8> signature = {'I', 'P', 'U', 'C', 'H', 'K', 'P', 'T'};
  uint32_t format = version;
  uint32_t zero = 0;
  /// XXH3 of all that follows.
  uint64_t checksum = 0;
};

/// The host's side of a run.
struct HostState {
  /// A hash of the program, and of whatever else must be the same when it is restored.
  uint64_t identity;
  Contents contents;
};

/// Throws InputError if a run on this device cannot do what the options ask.
void check_possible(const Device& device, const CheckpointOptions& options);

/// Reads a file's bytes into `host`, and returns the device's part. Throws InputError.
std::span<const std::byte> parse(std::span<const std::byte> file, const Machine& machine, const HostState& host);

/// A file that has been found to be whole, and to be of this machine and program. Use it under a lease.
class Restorer {
 public:
  /// Reads the host's state. Throws InputError, which names the file.
  Restorer(const std::string& path, const Machine& machine, const HostState& host);

  /// Has an idle device go on with the run.
  void start(Device& device, DmaQueue& dma, Cycles limit) &&;

 private:
  std::string file_;
  std::span<const std::byte> device_part_;
};

/// Writes the file of a paused device, and lets the device go on. Throws InputError if it cannot be written.
void save_and_resume(Device& device, DmaQueue& dma, const CheckpointOptions& options, const HostState& host);

}  // namespace ipusim::checkpoint
