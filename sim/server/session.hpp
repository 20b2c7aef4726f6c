#pragma once

#include <functional>

#include "sim/server/dma_windows.hpp"
#include "spec/pci.hpp"
#include "spec/vfio_user/channel.hpp"

namespace ipusim::sim {

/// The server's side of one vfio-user connection. It owns what the client lent: DMA windows and the interrupt eventfd.
class Session {
 public:
  /// The PCI function behind the socket.
  struct Function {
    /// False if the access is refused.
    std::function<bool(pci::Region, uint64_t offset, std::span<std::byte> data, bool write)> access;
    std::function<void()> reset;
    std::function<void(bool)> enable_interrupts;
    /// Whether the host has stopped the work for which the device is now accessing memory.
    std::function<bool()> has_abandoned_access;
    /// Takes a write to vfio_user::time_region, by its offset and its value. False if it is refused.
    std::function<bool(uint64_t, uint64_t)> pass_time;
  };

  Session(FileDescriptor socket, Function function) : channel_(std::move(socket)), function_(std::move(function)) {}

  [[nodiscard]] int socket() const { return channel_.socket(); }

  /// Handles one command, waiting for it if need be. False once the connection is over.
  bool serve();

  /// False unless all of the range is mapped, with that permission.
  bool access_memory(uint64_t address, std::span<std::byte> data, bool write);
  void interrupt() const;

 private:
  /// An errno, or the payload.
  struct Reply {
    int error = 0;
    std::vector<std::byte> payload;
  };

  template <typename Body>
  static Reply reply_with(const Body& body, std::span<const std::byte> data = {});
  template <typename Body>
  Reply with_body(vfio_user::Message& message, Reply (Session::*handler)(Body, vfio_user::Message&));

  /// False if the connection is over.
  bool answer(vfio_user::Message& message);
  Reply handle(vfio_user::Message& message);
  Reply negotiate(vfio_user::Version version, vfio_user::Message& message);
  Reply map(vfio_user::DmaMap request, vfio_user::Message& message);
  Reply unmap(vfio_user::DmaUnmap request, vfio_user::Message& message);
  Reply set_irqs(vfio_user::IrqSet request, vfio_user::Message& message);
  void set_interrupt(FileDescriptor event);
  Reply access_region(vfio_user::RegionAccess request, vfio_user::Message& message);
  Reply access_time(vfio_user::RegionAccess request, const vfio_user::Message& message) const;
  static Reply describe(const vfio_user::Message& message);
  bool access_by_message(uint64_t address, std::span<std::byte> data, bool write);

  vfio_user::Channel channel_;
  Function function_;
  bool negotiated_ = false;
  /// The most that one DMA message moves. QEMU hangs if its answer does not fit in the socket at once.
  uint64_t client_data_bytes_ = 64 << 10;
  uint16_t next_id_ = 0;
  DmaWindows windows_;
  FileDescriptor interrupt_;
};

}  // namespace ipusim::sim
