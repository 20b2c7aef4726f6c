#include "sim/base/register_bank.hpp"

#include <algorithm>
#include <cstring>

namespace ipusim::sim {

RegisterBank::RegisterBank(std::span<const Register> map) {
  for (const Register& definition : map) slots_[definition.offset] = {definition, definition.reset};
}

void RegisterBank::reset() {
  for (auto& [offset, slot] : slots_) slot.value = slot.definition.reset;
}

bool RegisterBank::access(uint64_t offset, std::span<std::byte> data, bool write) {
  if (offset % 4 != 0 || data.size() % 4 != 0) return false;
  while (!data.empty()) {
    const uint64_t within = offset % 8;
    const size_t bytes = std::min<size_t>(8 - within, data.size());
    const auto slot = slots_.find(offset - within);
    uint64_t bits = 0;
    if (write) {
      std::memcpy(&bits, data.data(), bytes);
      const uint64_t enabled = ~uint64_t{0} >> (64 - 8 * bytes);
      if (slot != slots_.end()) slot->second.write(bits << 8 * within, enabled << 8 * within);
    } else {
      if (slot != slots_.end()) bits = slot->second.read() >> 8 * within;
      std::memcpy(data.data(), &bits, bytes);
    }
    offset += bytes;
    data = data.subspan(bytes);
  }
  return true;
}

uint64_t RegisterBank::Slot::read() const {
  if (definition.access == RegisterAccess::write_only) return 0;
  return source ? source() : value;
}

void RegisterBank::Slot::write(uint64_t bits, uint64_t enabled) {
  bits &= definition.mask;
  switch (definition.access) {
    case RegisterAccess::read_only: return;
    case RegisterAccess::read_write: value = (value & ~enabled) | bits; break;
    case RegisterAccess::write_only: value = bits; break;
    case RegisterAccess::write_one_to_clear: value &= ~bits; break;
  }
  if (action) action(value);
}

}  // namespace ipusim::sim
