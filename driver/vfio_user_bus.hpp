#pragma once

#include <map>

#include "driver/bus.hpp"
#include "spec/vfio_user/channel.hpp"
#include "support/owning_process.hpp"

namespace ipusim::driver {

/// The bus as a vfio-user client: DMA memory is shared through memfds, and interrupts come on an eventfd.
class VfioUserBus : public Bus {
 public:
  explicit VfioUserBus(FileDescriptor socket) : channel_(std::move(socket)) {}
  VfioUserBus(const VfioUserBus&) = delete;
  VfioUserBus& operator=(const VfioUserBus&) = delete;
  /// Ends the connection, even if forked processes still have the socket. Their copies of the bus leave it open.
  ~VfioUserBus() override { close(); }
  /// Does the same early. DMA memory stays valid until it is unmapped.
  void close();

  /// Negotiates the version and sets up the interrupt. Call this first.
  Status open();

  Status read(pci::Region region, uint64_t offset, std::span<std::byte> data) override;
  Status write(pci::Region region, uint64_t offset, std::span<const std::byte> data) override;
  Status map(size_t bytes, DmaBuffer& buffer) override;
  void unmap(const DmaBuffer& buffer) override;
  Status wait(bool& interrupted) override;

  /// Lets exactly so many cycles pass, up to vfio_user::max_advance. From the first call on, time passes only here and
  /// in `wait`, which does the next thing that is due. A server that is not ipusim's refuses it.
  Status advance(uint64_t cycles);
  /// Whether an interrupt has come since it was last asked or waited for.
  bool take_interrupt();

 private:
  Status pass_time(uint64_t offset, uint64_t value);
  Status call(vfio_user::Command command, std::span<const std::byte> body, vfio_user::Message& reply,
              int descriptor = -1);

  OwningProcess owner_;
  vfio_user::Channel channel_;
  FileDescriptor interrupt_;
  uint16_t next_id_ = 0;
  bool sets_pace_ = false;
  /// Addresses are never reused, so a stale one faults.
  uint64_t next_address_ = uint64_t{1} << 32;
  std::map<uint64_t, Mapping> mappings_;
};

}  // namespace ipusim::driver
