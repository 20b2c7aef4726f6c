#include "driver/vfio_user_bus.hpp"

#include <linux/vfio.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "support/bytes.hpp"

namespace ipusim::driver {

using namespace vfio_user;

void VfioUserBus::close() {
  if (owner_.is_this_one()) ::shutdown(channel_.socket(), SHUT_RDWR);
}

Status VfioUserBus::open() {
  Message reply;
  const Status status = call(Command::version, bytes_of(Version{major_version, minor_version}), reply);
  if (status != Status::ok) return status;
  const auto version = reply.body<Version>();
  if (!version || version->major != major_version || version->minor > minor_version) return Status::wrong_device;

  interrupt_ = FileDescriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!interrupt_) return Status::refused;
  const IrqSet request{sizeof(IrqSet), VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_TRIGGER, VFIO_PCI_MSIX_IRQ_INDEX,
                       0, 1};
  return call(Command::device_set_irqs, bytes_of(request), reply, interrupt_.get());
}

Status VfioUserBus::read(pci::Region region, uint64_t offset, std::span<std::byte> data) {
  const RegionAccess request{offset, static_cast<uint32_t>(region), static_cast<uint32_t>(data.size())};
  Message reply;
  const Status status = call(Command::region_read, bytes_of(request), reply);
  if (status != Status::ok) return status;
  if (reply.payload.size() != sizeof(request) + data.size()) return Status::wrong_device;
  copy_bytes(reply.data<RegionAccess>(), data);
  return Status::ok;
}

Status VfioUserBus::write(pci::Region region, uint64_t offset, std::span<const std::byte> data) {
  const RegionAccess request{offset, static_cast<uint32_t>(region), static_cast<uint32_t>(data.size())};
  return channel_.send({next_id_++, Command::region_write, 0, flag_no_reply}, bytes_of(request), data) ? Status::ok
                                                                                                       : Status::lost;
}

Status VfioUserBus::map(size_t bytes, DmaBuffer& buffer) {
  const int64_t size = round_up(std::max<int64_t>(static_cast<int64_t>(bytes), 1), page_bytes);
  const FileDescriptor file(::memfd_create("ipusim-dma", MFD_CLOEXEC));
  if (!file || ::ftruncate(file.get(), size) != 0) return Status::refused;
  Mapping mapping(size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get());
  if (!mapping) return Status::refused;
  const DmaMap request{sizeof(DmaMap), dma_readable | dma_writable, 0, next_address_, static_cast<uint64_t>(size)};
  Message reply;
  const Status status = call(Command::dma_map, bytes_of(request), reply, file.get());
  if (status != Status::ok) return status;
  buffer = {mapping.bytes().first(bytes), next_address_};
  mappings_.emplace(next_address_, std::move(mapping));
  // The gap makes an overrun fault.
  next_address_ += size + page_bytes;
  return Status::ok;
}

void VfioUserBus::unmap(const DmaBuffer& buffer) {
  const auto mapping = mappings_.extract(buffer.address);
  if (!mapping || !owner_.is_this_one()) return;
  Message reply;
  // If this fails the device is gone, and has no use for the memory either.
  (void)call(Command::dma_unmap,
             bytes_of(DmaUnmap{sizeof(DmaUnmap), 0, buffer.address, mapping.mapped().bytes().size()}), reply);
}

Status VfioUserBus::advance(uint64_t cycles) {
  const Status status = cycles <= max_advance ? pass_time(advance_offset, cycles) : Status::refused;
  sets_pace_ |= status == Status::ok;
  return status;
}

Status VfioUserBus::pass_time(uint64_t offset, uint64_t value) {
  const auto region = static_cast<pci::Region>(time_region);
  const Status status = write(region, offset, bytes_of(value));
  return status == Status::ok ? read(region, offset, std::as_writable_bytes(std::span(&value, 1))) : status;
}

bool VfioUserBus::take_interrupt() {
  eventfd_t count = 0;
  return ::eventfd_read(interrupt_.get(), &count) == 0;
}

Status VfioUserBus::wait(bool& interrupted) {
  if (sets_pace_) {
    // The read makes sure that the writes so far have acted.
    uint64_t zero = 0;
    Status status = read(static_cast<pci::Region>(time_region), 0, std::as_writable_bytes(std::span(&zero, 1)));
    interrupted = take_interrupt();
    if (status == Status::ok && !interrupted) status = pass_time(next_event_offset, 0);
    interrupted |= take_interrupt();
    return status;
  }
  constexpr int patience_ms = 20;
  std::array sources = {pollfd{interrupt_.get(), POLLIN}, pollfd{channel_.socket(), POLLIN}};
  poll_eagerly(sources, patience_ms);
  interrupted = sources[0].revents != 0 && take_interrupt();
  // No reply is due and all DMA memory is shared, so a readable socket is a closed one.
  return sources[1].revents != 0 ? Status::lost : Status::ok;
}

Status VfioUserBus::call(Command command, std::span<const std::byte> body, Message& reply, int descriptor) {
  const uint16_t id = next_id_++;
  if (!channel_.send({id, command}, body, {}, descriptor)) return Status::lost;
  pollfd source{channel_.socket(), POLLIN};
  poll_eagerly({&source, 1}, 0);
  auto message = channel_.receive();
  if (!message) return Status::lost;
  reply = std::move(*message);
  if (!reply.header.is_reply() || reply.header.id != id || reply.header.command != command) return Status::wrong_device;
  if ((reply.header.flags & flag_error) == 0) return Status::ok;
  return reply.header.error == EBUSY ? Status::busy : Status::refused;
}

}  // namespace ipusim::driver
