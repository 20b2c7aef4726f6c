#pragma once

#include <functional>
#include <map>
#include <span>

#include "spec/registers/register.hpp"
#include "support/archive.hpp"

namespace ipusim::sim {

/// Storage and access rules for the registers of a generated map. The model attaches behaviour with callbacks.
class RegisterBank {
 public:
  explicit RegisterBank(std::span<const Register> map);

  /// Reads give what `source` returns.
  void show(const Register& reg, std::function<uint64_t()> source) { slots_.at(reg.offset).source = std::move(source); }
  /// `action` gets the value after each write.
  void on_write(const Register& reg, std::function<void(uint64_t)> action) {
    slots_.at(reg.offset).action = std::move(action);
  }

  /// The hardware's side of a register, to which access kinds do not apply.
  uint64_t& operator[](const Register& reg) { return slots_.at(reg.offset).value; }

  void reset();
  void archive(Archive& archive) {
    for (auto& [offset, slot] : slots_) archive(slot.value);
  }

  /// A host access of aligned 32-bit words. Holes read as zero and ignore writes. False if it is misaligned.
  bool access(uint64_t offset, std::span<std::byte> data, bool write);

 private:
  struct Slot {
    Register definition;
    uint64_t value;
    std::function<uint64_t()> source;
    std::function<void(uint64_t)> action;

    [[nodiscard]] uint64_t read() const;
    void write(uint64_t bits, uint64_t enabled);
  };

  std::map<uint64_t, Slot> slots_;
};

}  // namespace ipusim::sim
