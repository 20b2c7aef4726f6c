#include "sim/host_link/config_space.hpp"

#include <linux/pci_regs.h>

#include <bit>
#include <cstring>

namespace ipusim::sim {

ConfigSpace::ConfigSpace() {
  constexpr size_t msix = pci::msix_capability;
  constexpr size_t express = pci::express_capability;

  define(PCI_VENDOR_ID, 2, pci::vendor_id);
  define(PCI_DEVICE_ID, 2, pci::device_id);
  define(PCI_COMMAND, 2, 0, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE);
  define(PCI_STATUS, 2, PCI_STATUS_CAP_LIST);
  define(PCI_CLASS_REVISION, 4, pci::class_code << 8 | 1);
  for (const pci::Region bar : {pci::Region::registers, pci::Region::description, pci::Region::msix}) {
    const size_t offset = PCI_BASE_ADDRESS_0 + 4 * static_cast<size_t>(bar);
    define(offset, 4, PCI_BASE_ADDRESS_MEM_TYPE_64, ~static_cast<uint32_t>(pci::size_of(bar) - 1));
    define(offset + 4, 4, 0, ~0U);
  }
  define(PCI_CAPABILITY_LIST, 1, msix);
  define(PCI_INTERRUPT_LINE, 1, 0, 0xff);

  define(msix, 2, express << 8 | PCI_CAP_ID_MSIX);
  define(msix + PCI_MSIX_FLAGS, 2, 0, PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL);
  define(msix + PCI_MSIX_TABLE, 4, static_cast<uint32_t>(pci::Region::msix));
  define(msix + PCI_MSIX_PBA, 4, pci::pending_bits_offset | static_cast<uint32_t>(pci::Region::msix));

  define(express, 2, pci::power_capability << 8 | PCI_CAP_ID_EXP);
  define(express + PCI_EXP_FLAGS, 2, PCI_EXP_TYPE_ENDPOINT << 4 | 2);
  define(express + PCI_EXP_DEVCAP, 4, PCI_EXP_DEVCAP_FLR | PCI_EXP_DEVCAP_RBER);
  // The bits that enable error reports, and the sizes of payloads and read requests, are kept and change nothing.
  define(pci::device_control_offset, 2, 0,
         pci::device_control_reset | PCI_EXP_DEVCTL_CERE | PCI_EXP_DEVCTL_NFERE | PCI_EXP_DEVCTL_FERE |
             PCI_EXP_DEVCTL_URRE | PCI_EXP_DEVCTL_PAYLOAD | PCI_EXP_DEVCTL_READRQ);
  constexpr uint32_t sixteen_lanes = PCI_EXP_LNKSTA_NLW_X8 << 1;
  define(express + PCI_EXP_LNKCAP, 4, sixteen_lanes | PCI_EXP_LNKCAP_SLS_16_0GB);
  define(express + PCI_EXP_LNKCTL, 2, 0, PCI_EXP_LNKCTL_RCB | PCI_EXP_LNKCTL_CCC | PCI_EXP_LNKCTL_ES);
  define(express + PCI_EXP_LNKSTA, 2, sixteen_lanes | PCI_EXP_LNKSTA_CLS_16_0GB);
  define(
      express + PCI_EXP_LNKCAP2, 4,
      PCI_EXP_LNKCAP2_SLS_2_5GB | PCI_EXP_LNKCAP2_SLS_5_0GB | PCI_EXP_LNKCAP2_SLS_8_0GB | PCI_EXP_LNKCAP2_SLS_16_0GB);
  define(express + PCI_EXP_LNKCTL2, 2, PCI_EXP_LNKCTL2_TLS_16_0GT);

  constexpr uint32_t power_version = 3;
  define(pci::power_capability, 4, power_version << 16 | PCI_CAP_ID_PM);
  define(pci::power_control_offset, 2, PCI_PM_CTRL_NO_SOFT_RESET, PCI_PM_CTRL_STATE_MASK);
}

void ConfigSpace::define(size_t offset, size_t bytes, uint32_t value, uint32_t writable) {
  std::memcpy(&bytes_[offset], &value, bytes);
  std::memcpy(&writable_[offset], &writable, bytes);
}

void ConfigSpace::access(uint64_t offset, std::span<std::byte> data, bool write) {
  for (std::byte& byte : data) {
    if (write) {
      // A write of D1 or D2, which the function lacks, changes nothing.
      const bool is_refused =
          offset == pci::power_control_offset && std::has_single_bit(std::to_integer<unsigned>(byte) & 3);
      if (!is_refused) bytes_[offset] = (bytes_[offset] & ~writable_[offset]) | (byte & writable_[offset]);
    } else {
      byte = bytes_[offset];
    }
    ++offset;
  }
}

bool ConfigSpace::has(uint64_t offset, uint16_t bit) const {
  uint16_t word = 0;
  std::memcpy(&word, &bytes_[offset], sizeof(word));
  return (word & bit) != 0;
}

}  // namespace ipusim::sim
