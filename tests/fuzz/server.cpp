// Arbitrary bytes from a vfio-user client. An input is the start of the client's memory, and then all that it sends.

#include "sim/server/server.hpp"

#include <fcntl.h>
#include <linux/vfio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "spec/host_memory.hpp"
#include "spec/isa/exchange.hpp"
#include "spec/mailbox.hpp"
#include "tests/fuzz/small_device.hpp"

namespace ipusim::fuzz {
namespace {

using vfio_user::Command;
using vfio_user::DmaMap;
using vfio_user::Header;

constexpr size_t given_bytes = 256;
constexpr size_t memory_bytes = 3 * vfio_user::page_bytes;

/// A command has no use for its `error` field, so these bits of it choose the descriptors that go with it.
enum Attachment : uint32_t { with_memory = 1, with_event = 2 };

/// Sends everything before the server reads anything, so one thread does for both.
class Client {
 public:
  explicit Client(std::string_view input) : content_(input.substr(0, given_bytes)) {
    content_.resize(memory_bytes, '\xa5');
    std::array<int, 2> ends{};
    // A server that fills the socket with replies then takes the client for gone.
    require(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0 &&
                ::write(memory_.get(), content_.data(), memory_bytes) == memory_bytes,
            "the client starts");
    socket_ = FileDescriptor(ends[0]);
    server_end = FileDescriptor(ends[1]);
    for (input.remove_prefix(std::min(input.size(), given_bytes)); !input.empty();) {
      const std::string_view message = input.substr(0, std::max<size_t>(value_at<Header>(input).size, sizeof(Header)));
      if (!send(message)) break;
      input.remove_prefix(message.size());
    }
    ::shutdown(socket_.get(), SHUT_WR);
  }

  void check_memory() const {
    std::string now(memory_bytes, '\0');
    require(::pread(memory_.get(), now.data(), memory_bytes, 0) == memory_bytes, "the client's memory is whole");
    for (const DmaMap& window : writable_) {
      if (window.offset < memory_bytes)
        content_.copy(now.data() + window.offset, std::min(window.size, memory_bytes), window.offset);
    }
    require(now == content_, "DMA writes only what was mapped for writing");
  }

  FileDescriptor server_end;

 private:
  bool send(std::string_view message) {
    const auto header = value_at<Header>(message);
    std::vector<int> descriptors;
    if ((header.error & with_memory) != 0) descriptors.push_back(memory_.get());
    if ((header.error & with_event) != 0) descriptors.push_back(event_.get());
    const auto window = value_at<DmaMap>(message, sizeof(Header));
    if (header.command == Command::dma_map && !descriptors.empty() && (window.flags & vfio_user::dma_writable) != 0)
      writable_.push_back(window);
    // The server writes to whatever it is given as an eventfd.
    if (header.command == Command::device_set_irqs) std::erase(descriptors, memory_.get());

    iovec bytes{const_cast<char*>(message.data()), message.size()};
    msghdr packet{.msg_iov = &bytes, .msg_iovlen = 1};
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(2 * sizeof(int))> control{};
    if (const size_t size = descriptors.size() * sizeof(int); size > 0) {
      packet.msg_control = control.data();
      packet.msg_controllen = CMSG_SPACE(size);
      cmsghdr* rights = CMSG_FIRSTHDR(&packet);
      *rights = {CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(CMSG_DATA(rights), descriptors.data(), size);
    }
    return ::sendmsg(socket_.get(), &packet, MSG_NOSIGNAL) == std::ssize(message);
  }

  std::string content_;
  FileDescriptor memory_{::memfd_create("client", MFD_CLOEXEC)};
  FileDescriptor event_{::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  FileDescriptor socket_;
  std::vector<DmaMap> writable_;
};

struct Bench {
  sim::Server server{"device", small_machine()};
  TileGuards guards{server.ipu()};

  Bench() {
    server.ipu().on_broken_rule = note;
    sc_core::sc_start(sc_core::SC_ZERO_TIME);
  }
};

void run(const std::string& input) {
  // SystemC elaborates once in a process.
  static auto* bench = new Bench;
  bench->server.ipu().power_cycle();
  while (sim::advance_simulation()) continue;
  Client client(input);
  bench->server.serve(std::move(client.server_end));
  client.check_memory();
  bench->guards.check_slack();
}

/// Writes a client's side of a conversation.
struct Script {
  std::string bytes;

  Script& send(Command command, const std::string& body, uint32_t attachments = 0, uint32_t flags = 0) {
    bytes += raw(Header{0, command, static_cast<uint32_t>(sizeof(Header) + body.size()), flags, attachments}) + body;
    return *this;
  }
  Script& write(pci::Region region, uint64_t offset, const std::string& data) {
    const vfio_user::RegionAccess access{offset, static_cast<uint32_t>(region), static_cast<uint32_t>(data.size())};
    return send(Command::region_write, raw(access) + data);
  }
  Script& read(pci::Region region, uint64_t offset, uint32_t count) {
    return send(Command::region_read, raw(vfio_user::RegionAccess{offset, static_cast<uint32_t>(region), count}));
  }
  Script& write(const Register& reg, uint64_t value) { return write(pci::Region::registers, reg.offset, raw(value)); }
  /// The device moves on a little after each message.
  Script& wait(int messages) {
    for (; messages > 0; --messages) read(pci::Region::registers, reg::state.offset, 8);
    return *this;
  }
};

std::vector<std::string> seeds() {
  constexpr uint64_t window = 0x100000;
  constexpr uint32_t window_bytes = 1000;
  constexpr uint32_t both_ways = vfio_user::dma_readable | vfio_user::dma_writable;
  constexpr uint32_t base = isa::memory_base;
  // Two DMA descriptors, a stream's ring, and a program that writes to the stream.
  std::string memory = raw(DmaDescriptor{window + 128, base, 128, DmaKind::to_tiles, 0, 0, 1}) +
                       raw(DmaDescriptor{window + window_bytes - 16, base, 16, DmaKind::from_tile, 0, 0, 1}) +
                       raw(std::array<uint64_t, 8>{window + window_bytes - 16, 16, 1});
  memory += Code()
                .operands(base + 64, 16, 0)
                .issue(isa::control_opcode, isa::Control::exchange)
                .call(isa::SystemCall::exit)
                .bytes;
  memory.resize(128 + 64);
  std::array<uint32_t, isa::max_descriptor_words> list{};
  isa::encode({isa::DescriptorKind::stream_write, 0, 0, {base, 16}}, list.data());
  memory += raw(list);
  memory.resize(given_bytes);

  const std::string version = raw(vfio_user::Version{0, 1});
  const std::string json = R"({"capabilities":{"max_msg_fds":8,"max_data_xfer_size":4096,"pgsizes":4096}} )";
  const Script greeting = Script{memory}.send(Command::version, version + json.substr(0, json.size() - 1) + '\0');
  std::vector<std::string> seeds;
  for (const Command command : {Command::device_get_info, Command::device_get_region_info,
                                Command::device_get_region_io_fds, Command::device_get_irq_info, Command::device_reset})
    seeds.push_back(Script(greeting).send(command, raw(std::array<uint32_t, 8>{32, 0, 2})).bytes);
  for (const pci::Region region :
       {pci::Region::registers, pci::Region::description, pci::Region::msix, pci::Region::config})
    seeds.push_back(Script(greeting).read(region, 0, 256).write(region, 8, std::string(8, '\xff')).bytes);

  // With this much padding, every later number is aligned for `mutate_numbers`.
  Script ready = Script{memory}.send(Command::version, version + "{} " + '\0');
  const vfio_user::IrqSet event{20, VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_TRIGGER, VFIO_PCI_MSIX_IRQ_INDEX, 0,
                                1};
  ready.send(Command::device_set_irqs, raw(event) + raw(0), with_event)
      .write(pci::Region::config, pci::command_offset, raw(uint64_t{pci::command_memory | pci::command_bus_master}))
      .write(reg::interrupt_enable, reg::interrupt_enable.mask);
  for (uint64_t command = 1; command <= 8; ++command)
    seeds.push_back(Script(ready).write(reg::mailbox_argument_0, 0).write(reg::mailbox_command, command).wait(4).bytes);

  ready.write(reg::mailbox_command, static_cast<uint64_t>(MailboxCommand::reset_chips)).wait(12);
  const std::string map = raw(DmaMap{sizeof(DmaMap), both_ways, 0, window, window_bytes});
  Script by_message = Script(ready).send(Command::dma_map, map).write(reg::dma_list, window).write(reg::dma_start, 1);
  const vfio_user::DmaAccess descriptor{window, sizeof(DmaDescriptor)};
  seeds.push_back(by_message.wait(2)
                      .send(Command::dma_read, raw(descriptor) + memory.substr(0, 32), 0, vfio_user::flag_reply)
                      .bytes);
  ready.send(Command::dma_map, map, with_memory).write(reg::dma_list, window).write(reg::dma_start, 2).wait(2);
  seeds.push_back(Script(ready)
                      .send(Command::dma_unmap, raw(vfio_user::DmaUnmap{24, 0, window, window_bytes}))
                      .write(reg::dma_start, 1)
                      .wait(1)
                      .bytes);
  ready.write(reg::stream_table, window + 64)
      .write(reg::stream_count, 1)
      .write(reg::active_chips, 1)
      .write(reg::active_tiles, 1);
  seeds.push_back(ready.write(reg::entry, base)
                      .write(reg::cycle_limit, 100'000)
                      .write(reg::control, reg::control_start)
                      .wait(3)
                      .bytes);
  return seeds;
}

/// Also puts in a write to a register, between two messages.
void mutate(std::string& input, Random& random) {
  if (random() % 3 != 0) return mutate_numbers(input, random);
  std::vector<size_t> starts;
  for (size_t at = given_bytes; at <= input.size();
       at += std::max<size_t>(value_at<Header>(input, at).size, sizeof(Header)))
    starts.push_back(at);
  if (starts.empty()) return;
  const Register& reg = reg::all[random() % std::size(reg::all)];
  input.insert(starts[random() % starts.size()], Script().write(reg, edge_value(random)).bytes);
}

}  // namespace

const Target target{run, seeds, mutate};

}  // namespace ipusim::fuzz
