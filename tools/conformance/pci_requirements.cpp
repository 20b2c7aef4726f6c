#include <linux/pci_regs.h>

#include "tools/conformance/rig.hpp"

namespace ipusim::conformance {
namespace {

using pci::Region;

uint64_t config(Rig& rig, uint64_t offset, size_t bytes) { return rig.read(Region::config, offset, bytes); }

/// As a host finds it, by the list.
uint64_t capability(Rig& rig, uint64_t id) {
  constexpr int most = 48;
  expect((config(rig, PCI_STATUS, 2) & PCI_STATUS_CAP_LIST) != 0, "the status register tells of capabilities");
  uint64_t offset = config(rig, PCI_CAPABILITY_LIST, 1);
  for (int seen = 0; offset != 0 && seen < most; ++seen, offset = config(rig, offset + PCI_CAP_LIST_NEXT, 1)) {
    if (config(rig, offset, 1) == id) return offset;
  }
  throw Unmet("the list has no capability {:#x}", id);
}

}  // namespace

void add_pci_requirements(Requirements& all) {
  const Group add(all, "pci", "device.md#configuration-space");
  add("identity", [](Rig& rig) {
    expect("the vendor", config(rig, PCI_VENDOR_ID, 2), pci::vendor_id);
    expect("the device", config(rig, PCI_DEVICE_ID, 2), pci::device_id);
    expect("the class", config(rig, PCI_CLASS_REVISION, 4) >> 8, pci::class_code);
    expect("the header type", config(rig, PCI_HEADER_TYPE, 1), PCI_HEADER_TYPE_NORMAL);
  });
  add("identity_ignores_writes", [](Rig& rig) {
    rig.write(Region::config, PCI_VENDOR_ID, 4, 0);
    expect("the IDs", config(rig, PCI_VENDOR_ID, 4), uint32_t{pci::device_id} << 16 | pci::vendor_id);
  });
  for (const Region bar : {Region::registers, Region::description, Region::msix}) {
    add(fmt::format("bar_{}_shows_its_size", static_cast<int>(bar)), [bar](Rig& rig) {
      const uint64_t offset = PCI_BASE_ADDRESS_0 + 4 * static_cast<uint64_t>(bar);
      for (const uint64_t half : {offset, offset + 4}) rig.write(Region::config, half, 4, ~0U);
      expect("the BAR", config(rig, offset + 4, 4) << 32 | config(rig, offset, 4),
             ~(pci::size_of(bar) - 1) | PCI_BASE_ADDRESS_MEM_TYPE_64);
    });
  }
  add("msix_capability", [](Rig& rig) {
    const uint64_t offset = capability(rig, PCI_CAP_ID_MSIX);
    expect("its place", offset, pci::msix_capability);
    expect("the vectors less one", config(rig, offset + PCI_MSIX_FLAGS, 2) & PCI_MSIX_FLAGS_QSIZE, 0);
    expect("the table's place", config(rig, offset + PCI_MSIX_TABLE, 4), static_cast<uint64_t>(Region::msix));
    expect("the pending bits' place", config(rig, offset + PCI_MSIX_PBA, 4),
           pci::pending_bits_offset | static_cast<uint64_t>(Region::msix));
    expect("the interrupt pin", config(rig, PCI_INTERRUPT_PIN, 1), 0);
  });
  add("express_capability", [](Rig& rig) {
    const uint64_t offset = capability(rig, PCI_CAP_ID_EXP);
    expect("its place", offset, pci::express_capability);
    expect((config(rig, offset + PCI_EXP_DEVCAP, 4) & PCI_EXP_DEVCAP_FLR) != 0, "it offers a function-level reset");
  });
  add("link_has_a_speed_and_a_width", [](Rig& rig) {
    const uint64_t status = config(rig, capability(rig, PCI_CAP_ID_EXP) + PCI_EXP_LNKSTA, 2);
    expect((status & PCI_EXP_LNKSTA_CLS) != 0 && (status & PCI_EXP_LNKSTA_NLW) != 0, "the link's status has both");
  });
  add("d3hot_stops_dma_and_keeps_the_state", [](Rig& rig) {
    expect("the power capability's place", capability(rig, PCI_CAP_ID_PM), pci::power_capability);
    const auto enter = [&](uint64_t state) {
      rig.write(Region::config, pci::power_control_offset, 2, state);
      return config(rig, pci::power_control_offset, 2) & PCI_PM_CTRL_STATE_MASK;
    };
    rig.attach();
    rig.poke({}, free_address, 7);
    expect("the state after asking for D1", enter(1), 0);
    expect("the state", enter(pci::power_state_d3hot), pci::power_state_d3hot);
    expect("transfer", rig.try_transfer(rig.list_address(), 1), IPUSIM_DRIVER_FAULTED);
    enter(0);
    rig.expect_broken(ProtocolRule::enable_memory_space);
    rig.expect_broken(ProtocolRule::enable_bus_master);
    rig.stop();
    expect("a word of tile memory", rig.peek({}, free_address), 7);
  });
  add("function_reset_disables_all", [](Rig& rig) {
    rig.need_bare_function();
    rig.attach();
    rig.reset_function();
    expect("the command register", config(rig, PCI_COMMAND, 2), 0);
    expect("MSI-X's control", config(rig, pci::msix_control_offset, 2), 0);
    expect("the device control register", config(rig, pci::device_control_offset, 2), 0);
    rig.enable();
    expect("the vector's mask", rig.read(Region::msix, pci::vector_control_offset, 4), 1);
  });
  add("bars_need_memory_space", [](Rig& rig) {
    rig.need_bare_function();
    rig.read(reg::id);
    rig.enable();
    rig.expect_broken(ProtocolRule::enable_memory_space);
  });
  add("description_gives_the_machine", [](Rig& rig) {
    rig.enable();
    expect(rig.machine().chips >= 1, "it gives the number of chips");
    const uint64_t start = rig.read(Region::description, 0, 8);
    rig.write(Region::description, 0, 8, ~start);
    expect("its start, after a write", rig.read(Region::description, 0, 8), start);
  });
}

}  // namespace ipusim::conformance
