#include "sim/host_link/msix.hpp"

#include "sim/base/transaction.hpp"

namespace ipusim::sim {

void Msix::access(uint64_t offset, std::span<std::byte> data, bool write) {
  const std::span<std::byte> entry = storage_of(entry_);
  for (std::byte& byte : data) {
    if (write && offset < entry.size()) entry[offset] = byte;
    if (!write)
      byte = offset < entry.size() ? entry[offset]
                                   : static_cast<std::byte>(offset == pci::pending_bits_offset && pending_);
    ++offset;
  }
  entry_.address &= ~uint64_t{3};
  entry_.masked &= 1;
}

void Msix::signal() {
  if (!config_.has(pci::msix_control_offset, pci::msix_enable)) return;
  // A message is a memory write like any other.
  pending_ = entry_.masked != 0 || config_.has(pci::msix_control_offset, pci::msix_mask_all) || !config_.bus_master();
  if (pending_) return;
  log_.note("interrupt", "{}", messages_to_lose > 0 ? "lost" : "sent");
  if (messages_to_lose > 0) {
    --messages_to_lose;
  } else {
    outbound_.post(this, [this, entry = entry_]() mutable {
      outbound_.transact(*socket[0], entry.address, storage_of(entry.data), true);
    });
  }
}

void Msix::review(bool cause) {
  pending_ &= cause;
  if (pending_) signal();
}

void Msix::reset() {
  outbound_.cancel(this);
  entry_ = {};
  pending_ = false;
}

}  // namespace ipusim::sim
