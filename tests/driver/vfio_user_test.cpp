// The served device, spoken to in messages laid out by hand from the vfio-user specification.

#include <nlohmann/json.hpp>
#include <sys/socket.h>

#include "runtime/device/device.hpp"
#include "spec/host_memory.hpp"
#include "spec/machine/reader.hpp"
#include "spec/vfio_user/channel.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/places.hpp"
#include "tests/support/process.hpp"

namespace ipusim::test {
namespace {

using Fields = std::vector<uint32_t>;
using driver::Status;

enum Number : uint32_t {
  version = 1,
  dma_map = 2,
  dma_unmap = 3,
  get_info = 4,
  region_info = 5,
  irq_info = 7,
  region_read = 9,
  region_write = 10,
  dma_read = 11
};
constexpr uint32_t reply_flag = 1;
constexpr uint32_t error_flag = 0x20;

class VfioUser : public testing::Test {
 protected:
  struct Message {
    uint32_t id_and_command, size, flags, error;
    Fields body;
  };

  void SetUp() override {
    wait_until([] { return std::filesystem::exists(scratch("socket")); });
    const sockaddr_un address = vfio_user::socket_address(scratch("socket"));
    ASSERT_EQ(::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), 0);
  }

  void send(uint32_t id_and_command, uint32_t flags, Fields body) {
    body.insert(body.begin(), {id_and_command, static_cast<uint32_t>(16 + 4 * body.size()), flags, 0});
    ASSERT_EQ(::send(socket_.get(), body.data(), 4 * body.size(), 0), 4 * body.size());
  }

  Message receive() {
    std::array<uint32_t, 4> header{};
    EXPECT_EQ(::recv(socket_.get(), header.data(), 16, MSG_WAITALL), 16);
    Message message{header[0], header[1], header[2], header[3], Fields((std::max(header[1], 16U) - 13) / 4)};
    if (!message.body.empty()) ::recv(socket_.get(), message.body.data(), message.size - 16, MSG_WAITALL);
    return message;
  }

  Message call(uint32_t command, const Fields& body) {
    send(command << 16 | ++id_, 0, body);
    Message reply = receive();
    EXPECT_EQ(reply.id_and_command, command << 16 | id_);
    EXPECT_EQ(reply.flags, reply_flag | (reply.error != 0 ? error_flag : 0));
    return reply;
  }

  void negotiate() { ASSERT_EQ(call(version, {1 << 16}).error, 0); }

  Process server_{{ipusim_program(), "serve", "--socket", scratch("socket"), "--config", "small"}};
  FileDescriptor socket_{::socket(AF_UNIX, SOCK_STREAM, 0)};
  uint32_t id_ = 0;
};

TEST_F(VfioUser, AnswersOnlyTheCapabilitiesProposed) {
  const std::string proposal = R"({"capabilities": {"max_msg_fds": 4, "novel": true}})";
  Fields body(2 + proposal.size() / 4);
  body[0] = 7 << 16;
  std::memcpy(&body[1], proposal.data(), proposal.size());
  const Message reply = call(version, body);
  EXPECT_EQ(reply.body.at(0), 1 << 16);
  EXPECT_EQ(nlohmann::json::parse(reinterpret_cast<const char*>(&reply.body.at(1))).dump(),
            R"({"capabilities":{"max_msg_fds":8}})");
}

TEST_F(VfioUser, DescribesAPciFunction) {
  negotiate();
  EXPECT_EQ(call(get_info, {16, 0, 0, 0}).body, (Fields{16, 3, 9, 5}));
  EXPECT_EQ(call(region_info, {32, 0, 0, 0, 0, 0, 0, 0}).body, (Fields{32, 3, 0, 0, 4096, 0, 0, 0}));
  EXPECT_EQ(call(irq_info, {16, 0, 2, 0}).body, (Fields{16, 1, 2, 1}));
  EXPECT_EQ(call(region_read, {0, 0, 7, 4}).body, (Fields{0, 0, 7, 4, 0x1472'1234}));
  call(region_write, {0x10, 0, 7, 4, ~0U});
  EXPECT_EQ(call(region_read, {0x10, 0, 7, 4}).body.back() & ~15U, ~4095U);
}

TEST_F(VfioUser, RefusesBadRequestsAndGoesOn) {
  negotiate();
  EXPECT_NE(call(99, {}).error, 0);
  EXPECT_NE(call(region_read, {4096, 0, 0, 4}).error, 0);
  EXPECT_NE(call(region_read, {0}).error, 0);
  EXPECT_NE(call(dma_unmap, {24, 0, 0x1000, 0, 0, 0}).error, 0);
  EXPECT_EQ(call(dma_map, {32, 3, 0, 0, 0x1000, 0, 0x2000, 0}).error, 0);
  EXPECT_EQ(call(dma_map, {32, 3, 0, 0, 0x2000, 0, 0x2000, 0}).error, EEXIST);
  EXPECT_EQ(call(dma_unmap, {24, 0, 0x1000, 0, 0x2000, 0}).error, 0);
}

TEST_F(VfioUser, ReachesUnsharedMemoryByMessages) {
  negotiate();
  call(region_write, {4, 0, 7, 4, 6});
  call(dma_map, {32, 3, 0, 0, 0x1000, 0, 0x1000, 0});
  call(region_write, {reg::dma_list.offset, 0, 0, 8, 0x1040, 0});
  call(region_write, {reg::dma_start.offset, 0, 0, 8, 1, 0});
  const Message request = receive();
  EXPECT_EQ(request.id_and_command >> 16, dma_read);
  EXPECT_EQ(request.body, (Fields{0x1040, 0, sizeof(DmaDescriptor), 0}));
}

TEST_F(VfioUser, UnmapsWholeRangesAndEverything) {
  negotiate();
  const auto map = [&](uint32_t address) { return call(dma_map, {32, 3, 0, 0, address, 0, 0x1000, 0}).error; };
  for (const uint32_t address : {0x1000, 0x3000, 0x8000}) ASSERT_EQ(map(address), 0);
  EXPECT_EQ(call(dma_unmap, {24, 0, 0, 0, 0x8000, 0}).error, 0);
  EXPECT_EQ(map(0x1000), 0);
  EXPECT_EQ(map(0x3000), 0);
  EXPECT_EQ(map(0x8000), EEXIST);
  constexpr uint32_t all_flag = 2;
  EXPECT_EQ(call(dma_unmap, {24, all_flag, 0, 0, 0, 0}).error, 0);
  EXPECT_EQ(map(0x8000), 0);
}

TEST_F(VfioUser, AnswersRegisterReadsWhileItWaitsForDma) {
  negotiate();
  call(region_write, {4, 0, 7, 4, 6});
  call(dma_map, {32, 3, 0, 0, 0x1000, 0, 0x1000, 0});
  call(region_write, {reg::dma_list.offset, 0, 0, 8, 0x1040, 0});
  call(region_write, {reg::dma_start.offset, 0, 0, 8, 1, 0});
  ASSERT_EQ(receive().id_and_command >> 16, dma_read);
  EXPECT_EQ(call(region_read, {reg::dma_list.offset, 0, 0, 4}).body.back(), 0x1040);
}

TEST_F(VfioUser, ServesOneClientAtATime) {
  negotiate();
  EXPECT_THAT(error_of<UnrecoverableError>([] { Device::connect(scratch("socket")); }), Says("in use"));
  socket_ = {};
  EXPECT_EQ(Device::connect(scratch("socket"))->machine().chip.tiles, 16);
}

TEST(Driver, DmaOutsideMappedMemoryFaultsAndAResetRecovers) {
  const auto device = Device::open(load_machine("small"));
  const Device::Lease lease(*device);
  const DmaMemory memory(*device, 4096);
  auto* list = reinterpret_cast<DmaDescriptor*>(memory.bytes().data());
  const auto transfer = [&](uint32_t count) {
    return device->driver().transfer(memory.address(), count, Cycles{1'000'000});
  };

  list[0] = {memory.address() + 4095, 0x10000, 2, DmaKind::to_tiles, 0, 0, 1};
  EXPECT_THAT(error_of<RecoverableError>([&] { device->check(transfer(1)); }), Says("outside mapped", "IPU_RESET"));

  device->check(device->driver().reset());
  memory.bytes()[100] = std::byte{42};
  list[0] = {memory.address() + 100, 0x10000, 1, DmaKind::to_tiles, 0, 0, 16};
  list[1] = {memory.address() + 200, 0x10000, 1, DmaKind::from_tile, 0, 15, 1};
  EXPECT_EQ(transfer(2), Status::ok);
  EXPECT_EQ(memory.bytes()[200], std::byte{42});
}

TEST(Driver, TimeOutsCountSimulatedTime) {
  const auto device = Device::open(load_machine("small", std::vector<std::string>{"host.latency=100 ms"}));
  const Device::Lease lease(*device);
  const DmaMemory memory(*device, 4096);
  *reinterpret_cast<DmaDescriptor*>(memory.bytes().data()) = {memory.address(), 0x10000, 1, DmaKind::to_tiles, 0, 0, 1};
  EXPECT_EQ(device->driver().transfer(memory.address(), 1, Cycles{1'325'000'000}), Status::ok);
  EXPECT_EQ(device->driver().transfer(memory.address(), 1, Cycles{1000}), Status::timed_out);
}

}  // namespace
}  // namespace ipusim::test
