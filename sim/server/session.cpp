#include "sim/server/session.hpp"

#include <linux/vfio.h>
#include <nlohmann/json.hpp>
#include <sys/eventfd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "support/bytes.hpp"

namespace ipusim::sim {

using namespace vfio_user;

namespace {

/// QEMU expects a PCI Express function to have an error interrupt. This one never raises it.
uint32_t vectors_of(uint32_t index) {
  return index == VFIO_PCI_MSIX_IRQ_INDEX || index == VFIO_PCI_ERR_IRQ_INDEX ? 1 : 0;
}

}  // namespace

template <typename Body>
Session::Reply Session::reply_with(const Body& body, std::span<const std::byte> data) {
  Reply reply{0, std::vector<std::byte>(sizeof(Body) + data.size())};
  std::ranges::copy(data, std::ranges::copy(bytes_of(body), reply.payload.begin()).out);
  return reply;
}

template <typename Body>
Session::Reply Session::with_body(Message& message, Reply (Session::*handler)(Body, Message&)) {
  const auto body = message.body<Body>();
  return body ? (this->*handler)(*body, message) : Reply{EINVAL};
}

bool Session::serve() {
  std::optional<Message> message = channel_.receive();
  return message && answer(*message);
}

bool Session::answer(Message& message) {
  if ((message.header.flags & flag_type_mask) != 0) return false;
  const Reply reply = handle(message);
  const Header header{message.header.id, message.header.command, 0, flag_reply | (reply.error != 0 ? flag_error : 0),
                      static_cast<uint32_t>(reply.error)};
  const bool answered = (message.header.flags & flag_no_reply) != 0 || channel_.send(header, reply.payload);
  return answered && negotiated_;
}

Session::Reply Session::handle(Message& message) {
  if (negotiated_ == (message.header.command == Command::version)) return {EINVAL};
  switch (message.header.command) {
    case Command::version: return with_body(message, &Session::negotiate);
    case Command::dma_map: return with_body(message, &Session::map);
    case Command::dma_unmap: return with_body(message, &Session::unmap);
    case Command::device_get_info:
    case Command::device_get_region_info:
    case Command::device_get_region_io_fds:
    case Command::device_get_irq_info: return describe(message);
    case Command::device_set_irqs: return with_body(message, &Session::set_irqs);
    case Command::region_read:
    case Command::region_write: return with_body(message, &Session::access_region);
    case Command::device_reset:
      function_.reset();
      if (interrupt_) function_.enable_interrupts(true);
      return {};
    default: return {ENOTSUP};
  }
}

Session::Reply Session::negotiate(Version version, Message& message) {
  if (version.major != major_version) return {ENOTSUP};
  const auto data = message.data<Version>();
  std::string answer;
  if (!data.empty()) {
    if (data.back() != std::byte{0} || data.size() > page_bytes) return {EINVAL};
    const auto proposal = nlohmann::json::parse(reinterpret_cast<const char*>(data.data()), nullptr, false);
    if (!proposal.is_object()) return {EINVAL};
    const auto proposed = proposal.value("capabilities", nlohmann::json::object());
    if (!proposed.is_object()) return {EINVAL};
    // The reply may only name capabilities that were proposed.
    auto capabilities = nlohmann::json::object();
    const std::map<std::string, uint64_t> ours = {{"max_msg_fds", max_descriptors},
                                                  {"max_data_xfer_size", max_data_bytes},
                                                  {"max_dma_maps", DmaWindows::max_count},
                                                  {"pgsizes", page_bytes}};
    for (const auto& [name, value] : ours) {
      if (!proposed.contains(name)) continue;
      if (!proposed[name].is_number_unsigned()) return {EINVAL};
      capabilities[name] = value;
    }
    client_data_bytes_ =
        std::clamp<uint64_t>(proposed.value("max_data_xfer_size", client_data_bytes_), 1, client_data_bytes_);
    answer = nlohmann::json{{"capabilities", capabilities}}.dump() + '\0';
  }
  negotiated_ = true;
  return reply_with(Version{major_version, std::min(version.minor, minor_version)}, std::as_bytes(std::span(answer)));
}

Session::Reply Session::map(DmaMap request, Message& message) {
  if (message.descriptors.size() > 1) return {EINVAL};
  const int file = message.descriptors.empty() ? -1 : message.descriptors.front().get();
  return {windows_.add(request.address, request.size, request.flags, file, request.offset)};
}

Session::Reply Session::unmap(DmaUnmap request, Message& /*message*/) {
  const bool all = request.flags == VFIO_DMA_UNMAP_FLAG_ALL && request.address == 0 && request.size == 0;
  const uint64_t last = request.address + request.size - 1;
  if (request.argsz < sizeof(request) || (!all && (request.flags != 0 || request.size == 0 || last < request.address)))
    return {EINVAL};
  windows_.remove(request.address, last);
  return reply_with(request);
}

Session::Reply Session::describe(const Message& message) {
  const auto fits = [](const auto& request) { return request && request->argsz >= sizeof(*request); };
  const Command command = message.header.command;
  if (command == Command::device_get_info) {
    if (!fits(message.body<DeviceInfo>())) return {EINVAL};
    return reply_with(DeviceInfo{sizeof(DeviceInfo), VFIO_DEVICE_FLAGS_RESET | VFIO_DEVICE_FLAGS_PCI,
                                 VFIO_PCI_NUM_REGIONS, VFIO_PCI_NUM_IRQS});
  }
  if (command == Command::device_get_region_info) {
    const auto request = message.body<vfio_region_info>();
    if (!fits(request) || request->index >= VFIO_PCI_NUM_REGIONS) return {EINVAL};
    const uint64_t size = pci::size_of(static_cast<pci::Region>(request->index));
    const uint32_t flags = size == 0 ? 0 : VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
    return reply_with(vfio_region_info{sizeof(vfio_region_info), flags, request->index, 0, size, 0});
  }
  if (command == Command::device_get_region_io_fds) {
    const auto request = message.body<RegionIoFds>();
    if (!fits(request) || request->index >= VFIO_PCI_NUM_REGIONS) return {EINVAL};
    return reply_with(RegionIoFds{sizeof(RegionIoFds), 0, request->index, 0});
  }
  const auto request = message.body<vfio_irq_info>();
  if (!fits(request) || request->index >= VFIO_PCI_NUM_IRQS) return {EINVAL};
  const uint32_t count = vectors_of(request->index);
  return reply_with(
      vfio_irq_info{sizeof(vfio_irq_info), count > 0 ? VFIO_IRQ_INFO_EVENTFD : 0U, request->index, count});
}

Session::Reply Session::set_irqs(IrqSet request, Message& message) {
  const uint32_t data = request.flags & VFIO_IRQ_SET_DATA_TYPE_MASK;
  const bool msix = request.index == VFIO_PCI_MSIX_IRQ_INDEX;
  if (request.index >= VFIO_PCI_NUM_IRQS || !std::has_single_bit(data) || request.start != 0 ||
      request.count > vectors_of(request.index) || (request.flags & ~data) != VFIO_IRQ_SET_ACTION_TRIGGER) {
    return {EINVAL};
  }
  if (request.count == 0) {
    if (data != VFIO_IRQ_SET_DATA_NONE) return {EINVAL};
    if (msix) set_interrupt({});
  } else if (!msix) {
    return {};
  } else if (data == VFIO_IRQ_SET_DATA_EVENTFD) {
    if (message.descriptors.size() > 1) return {EINVAL};
    set_interrupt(message.descriptors.empty() ? FileDescriptor() : std::move(message.descriptors.front()));
  } else if (data == VFIO_IRQ_SET_DATA_BOOL && message.data<IrqSet>().empty()) {
    return {EINVAL};
  } else if (data == VFIO_IRQ_SET_DATA_NONE || message.data<IrqSet>().front() != std::byte{0}) {
    interrupt();
  }
  return {};
}

Session::Reply Session::access_region(RegionAccess request, Message& message) {
  if (request.region == time_region) return access_time(request, message);
  const bool write = message.header.command == Command::region_write;
  const auto region = static_cast<pci::Region>(request.region);
  const uint64_t size = pci::size_of(region);
  if (request.count == 0 || request.offset > size || request.count > size - request.offset) return {EINVAL};
  if (message.data<RegionAccess>().size() != (write ? request.count : 0)) return {EINVAL};
  message.payload.resize(sizeof(request) + request.count);
  const auto data = std::span(message.payload).subspan(sizeof(request));
  if (!function_.access(region, request.offset, data, write)) return {EINVAL};
  return reply_with(request, data.first(write ? 0 : data.size()));
}

Session::Reply Session::access_time(RegionAccess request, const Message& message) const {
  const auto data = message.data<RegionAccess>();
  uint64_t value = 0;
  if (request.count != sizeof(value)) return {EINVAL};
  if (message.header.command == Command::region_read) return reply_with(request, bytes_of(value));
  if (data.size() != sizeof(value)) return {EINVAL};
  std::memcpy(&value, data.data(), sizeof(value));
  return function_.pass_time(request.offset, value) ? reply_with(request) : Reply{EINVAL};
}

void Session::set_interrupt(FileDescriptor event) {
  interrupt_ = std::move(event);
  function_.enable_interrupts(static_cast<bool>(interrupt_));
}

void Session::interrupt() const {
  if (interrupt_) ::eventfd_write(interrupt_.get(), 1);
}

bool Session::access_memory(uint64_t address, std::span<std::byte> data, bool write) {
  while (!data.empty()) {
    const DmaWindows::Window window = windows_.at(address);
    if ((window.flags & (write ? dma_writable : dma_readable)) == 0) return false;
    auto part = data.first(std::min<uint64_t>(data.size(), window.size));
    if (std::byte* const place = window.memory.get()) {
      std::memcpy(write ? place : part.data(), write ? part.data() : place, part.size());
    } else {
      part = part.first(std::min<uint64_t>(part.size(), client_data_bytes_));
      if (!access_by_message(address, part, write) || function_.has_abandoned_access()) return false;
    }
    address += part.size();
    data = data.subspan(part.size());
  }
  return true;
}

bool Session::access_by_message(uint64_t address, std::span<std::byte> data, bool write) {
  const Header request{next_id_++, write ? Command::dma_write : Command::dma_read};
  if (!channel_.send(request, bytes_of(DmaAccess{address, data.size()}), data.first(write ? data.size() : 0)))
    return false;
  while (auto message = channel_.receive()) {
    // QEMU cannot answer while one of its processors waits for a register, so commands are served meanwhile.
    if (!message->header.is_reply()) {
      if (!answer(*message)) return false;
      continue;
    }
    if (message->header.id != request.id || (message->header.flags & flag_error) != 0) return false;
    if (write) return true;
    if (message->payload.size() != sizeof(DmaAccess) + data.size()) return false;
    copy_bytes(message->data<DmaAccess>(), data);
    return true;
  }
  return false;
}

}  // namespace ipusim::sim
