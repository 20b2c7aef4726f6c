#pragma once

#include <functional>

#include "spec/counters.hpp"
#include "spec/machine/machine.hpp"
#include "support/archive.hpp"

// What the device's part of a checkpoint and the host's have in common; docs/checkpoints.md is the manual.
// Each is a series of *pieces*. A piece is an Archive in a Zstandard frame, with a checksum.
namespace ipusim::checkpoint {

constexpr uint32_t version = 1;

std::vector<std::byte> compress(std::span<const std::byte> bytes);
/// Takes the first piece off `bytes`. This and the next throw InputError if it is damaged.
std::span<const std::byte> take_piece(std::span<const std::byte>& bytes);
std::vector<std::byte> decompress(std::span<const std::byte> piece, uint64_t most_bytes);

using Contents = std::function<void(Archive&)>;

std::vector<std::byte> write_piece(const Contents& contents);
void read_piece(std::span<const std::byte> piece, uint64_t most_bytes, const Contents& contents);

/// Reading throws InputError, and names a key, unless it is the same machine.
void archive_machine(Archive& archive, const Machine& machine);
void archive_counters(Archive& archive, RunCounters& counters);

}  // namespace ipusim::checkpoint
