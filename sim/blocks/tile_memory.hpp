#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sim/base/trap.hpp"
#include "spec/isa/extension.hpp"

namespace ipusim::sim {

struct MemoryAccess {
  uint32_t address;
  uint32_t bytes;
  bool write;
};

/// One tile's SRAM, as its core, its units and a debugger reach it. It does not own the bytes.
///
/// A core that keeps decoded code derives from it. The tile's own stores then reach its instruction fetch at once. As
/// RISC-V allows, writes from outside (exchange, DMA) are only sure to after `fence.i` or a start.
class TileMemory {
 public:
  /// SIMD kernels read whole vectors, so this many bytes after the memory must be readable.
  static constexpr size_t slack_bytes = 64;

  explicit TileMemory(std::span<std::byte> bytes) : bytes_(bytes) {}
  virtual ~TileMemory() = default;

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

  [[nodiscard]] bool contains(int64_t address, int64_t length) const {
    return address >= isa::memory_base && address - isa::memory_base + length <= std::ssize(bytes_);
  }

  /// Throws Trap unless all the bytes exist.
  [[nodiscard]] const std::byte* readable(int64_t address, int64_t length) const {
    if (!contains(address, length)) throw Trap(FaultCause::bad_load, first_outside(address));
    note(address, length, false);
    return bytes_.data() + (address - isa::memory_base);
  }

  /// As `readable`, for bytes that the tile is about to write.
  std::byte* writable(int64_t address, int64_t length) {
    if (!contains(address, length)) throw Trap(FaultCause::bad_store, first_outside(address));
    note(address, length, true);
    const auto offset = static_cast<uint32_t>(address - isa::memory_base);
    if (offset < code_end()) forget_code(offset, static_cast<uint32_t>(length));
    return bytes_.data() + offset;
  }

  /// No offset from here on has been decoded.
  [[nodiscard]] uint32_t code_end() const { return code_end_; }
  /// Drops whatever has been decoded from these bytes, which are about to change.
  virtual void forget_code(uint32_t /*offset*/, uint32_t /*length*/) {}
  /// Drops all that has been decoded.
  virtual void forget_code() {}

  /// Until it is given null, `readable` and `writable` add to `accesses`.
  void record_into(std::vector<MemoryAccess>* accesses) { accesses_ = accesses; }

 protected:
  uint32_t code_end_ = 0;

 private:
  void note(int64_t address, int64_t length, bool write) const {
    if (accesses_ != nullptr) [[unlikely]] {
      accesses_->push_back({static_cast<uint32_t>(address), static_cast<uint32_t>(length), write});
    }
  }

  [[nodiscard]] uint32_t first_outside(int64_t address) const {
    return static_cast<uint32_t>(contains(address, 1) ? isa::memory_base + std::ssize(bytes_) : address);
  }

  std::span<std::byte> bytes_;
  std::vector<MemoryAccess>* accesses_ = nullptr;
};

}  // namespace ipusim::sim
