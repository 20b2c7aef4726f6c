// Devices that `ipusim serve` shares, and what is left when either side is killed.

#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <deque>
#include <fstream>
#include <random>
#include <thread>

#include "runtime/device/bare_program.hpp"
#include "spec/management.hpp"
#include "support/sockets.hpp"
#include "tests/tools/command.hpp"

namespace ipusim::test {
namespace {

namespace fs = std::filesystem;

/// Exits with what the last owner left in memory, after leaving something there and taking a while.
std::string leaves_a_mark() {
  return assemble(
      "li t0, 0x30000\nlw a0, 0(t0)\nli t1, 3000000\nsw t1, 0(t0)\n1: addi t1, t1, -1\nbnez t1, 1b\nsnez a0, a0\nli "
      "a7, 93\necall");
}

Words streaming_job(const Words& device) {
  Words words = {ipusim_program(), "run", scratch("digits.ipux"), "--random-inputs", "--iterations", "1000000"};
  words.insert(words.end(), device.begin(), device.end());
  if (!fs::exists(words[2]))
    json_of({"compile", source_folder() / "examples/digits/digits.onnx", "--shape", "images=4x1x8x8", "--config",
             "small", "-o", words[2]});
  return words;
}

int64_t dma_mappings_of(pid_t pid) {
  int64_t count = 0;
  std::ifstream maps(fmt::format("/proc/{}/maps", pid));
  for (std::string line; std::getline(maps, line);) count += line.find("memfd:") != std::string::npos ? 1 : 0;
  return count;
}

/// Orphans become this process's children, so that none can go unseen.
class Kill : public testing::Test {
 protected:
  Kill() { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

  void pause_at_random() {
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % (1000 << random_() % 8)));
  }

  static void await_no_children_but(size_t count) {
    wait_until([&] {
      while (::waitpid(-1, nullptr, WNOHANG) > 0) {
      }
      return children_of(::getpid()).size() == count;
    });
  }

  static constexpr int rounds = 25;
  std::mt19937 random_;
};

TEST_F(Kill, OfAnOwnerLeavesASharedDeviceUsable) {
  const Served served("ipu");
  const Words job = streaming_job({"--device", served.socket});
  const auto files = [&] {
    return std::distance(fs::directory_iterator(fmt::format("/proc/{}/fd", served.pid())), {});
  };
  const auto at_rest = files();
  for (int round = 0; round < rounds; ++round) {
    {
      const Process owner(job);
      pause_at_random();
    }
    ASSERT_EQ(ipusim({"run", job[2], "--random-inputs", "--device", served.socket}).status, 0);
  }
  wait_until([&] { return files() == at_rest && dma_mappings_of(served.pid()) == 0; });
  await_no_children_but(1);
}

TEST_F(Kill, OfAServerLeavesNothingAndItsOwnerFails) {
  fs::create_directory(scratch("sockets"));
  const std::string socket = scratch("sockets/ipu");
  const Words job = streaming_job({"--device", socket});
  for (int round = 0; round < rounds; ++round) {
    Process server({ipusim_program(), "serve", "--socket", socket, "--config", "small"});
    if (round % 3 != 0) wait_until([&] { return fs::exists(socket); });
    const std::string name = management::name_for_socket(socket).value_or("");
    Process owner(job);
    pause_at_random();
    ::kill(server.pid(), SIGKILL);
    server.wait();
    EXPECT_THAT(failure(3, owner.wait()), Says(socket));
    await_no_children_but(0);
    ASSERT_TRUE(fs::is_empty(scratch("sockets")));
    EXPECT_FALSE(management::connect_to(name));
  }
}

TEST_F(Kill, OfEitherSideOfAPrivateDeviceLeavesNothing) {
  const Words job = streaming_job({"--config", "small"});
  for (int round = 0; round < rounds; ++round) {
    Process owner(job);
    if (round % 2 == 0) wait_until([&] { return !children_of(owner.pid()).empty(); });
    pause_at_random();
    ::kill(round % 2 == 0 ? children_of(owner.pid()).at(0) : owner.pid(), SIGKILL);
    EXPECT_EQ(owner.wait().status, round % 2 == 0 ? 3 : -SIGKILL);
    await_no_children_but(0);
  }
}

TEST_F(Kill, OfAnOwnerFreesTheDeviceThoughItsChildKeepsTheSocket) {
  const Served served("ipu");
  std::array<int, 2> pipe{};
  ASSERT_EQ(::pipe(pipe.data()), 0);
  const FileDescriptor keeps_the_child_alive(pipe[1]);
  const pid_t owner = ::fork();
  if (owner == 0) {
    ::close(pipe[1]);
    const auto device = Device::connect(served.socket);
    ::_exit(::fork() == 0 ? static_cast<int>(::read(pipe[0], pipe.data(), 1)) : 0);
  }
  ::waitpid(owner, nullptr, 0);
  EXPECT_EQ(Device::connect(served.socket)->machine().chip.tiles, 16);
}

TEST(SharedDevices, EightProcessesShareTwo) {
  fs::create_directory(scratch("pool"));
  const Served first("pool/a");
  const Served second("pool/b", {"--config", "small", "--set", "log.traffic=" + scratch("b.log")});
  const std::string program = leaves_a_mark();
  auto held = std::array{Device::connect(scratch("pool")), Device::connect(scratch("pool"))};
  EXPECT_THAT(failure(3, ipusim({"exec", program, "--device", scratch("pool")})),
              Says("in use", "IPUSIM_WAIT_FOR_DEVICE"));
  std::deque<Process> jobs;
  for (int i = 0; i < 8; ++i)
    jobs.emplace_back(
        Words{"env", "IPUSIM_WAIT_FOR_DEVICE=1", ipusim_program(), "exec", program, "--device", scratch("pool")});

  held[1].reset();
  wait_until([&] { return content_of(scratch("b.log")).find("(halted)") != std::string::npos; });
  held[0].reset();
  for (Process& job : jobs) EXPECT_EQ(job.wait().status, 0);
}

TEST(SharedDevices, AreListedWithTheirOwnersAndCanBeTaken) {
  const Served served("ipu");
  EXPECT_EQ(fs::status(served.socket).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(served.info()["owner"], nullptr);
  Process owner({ipusim_program(), "exec",
                 assemble("csrr a0, 0xcc0\n1: beqz a0, 1b\n.insn r4 0x0b, 3, 0, x0, x0, x0, x0"), "--tiles", "3",
                 "--max-cycles", "0", "--device", served.socket});
  wait_until([&] {
    return served.info()["chips"][0]["tile_states"] == nlohmann::json{{"running", 1}, {"at_sync", 2}, {"idle", 13}};
  });
  EXPECT_THAT(ipusim({"info"}).out,
              Says(served.socket, fmt::format("process {} (ipusim)", owner.pid()), "2 at_sync, 13 idle, 1 running"));

  EXPECT_THAT(failure(3, ipusim({"reset", "--device", served.socket})), Says("in use"));
  EXPECT_EQ(json_of({"reset", "--device", served.socket, "--force"})["chip_clock"], 1'325'000'000);
  EXPECT_THAT(failure(3, owner.wait()), Says("lost the connection"));
}

TEST(SharedDevices, AnswerNoOtherUser) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  const Served served("ipu");
  const std::string name = fmt::format("{}ipusim/0/{}", '\0', management::name_for_socket(served.socket).value());
  const auto is_answered_as = [&](uid_t user) {
    const pid_t child = ::fork();
    if (child == 0) {
      sockaddr_un address{AF_UNIX};
      name.copy(address.sun_path, name.size());
      const int socket = ::socket(AF_UNIX, SOCK_STREAM, 0);
      std::string answer;
      ::_exit(::setuid(user) == 0 &&
                      ::connect(socket, reinterpret_cast<sockaddr*>(&address), sizeof(sa_family_t) + name.size()) ==
                          0 &&
                      send_text(socket, "{\"do\": \"status\"}\n") && receive_text(socket, answer)
                  ? 0
                  : 1);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    return status == 0;
  };
  EXPECT_TRUE(is_answered_as(0));
  EXPECT_FALSE(is_answered_as(65534));
}

TEST(SharedDevices, RefuseMalformedRequestsAndGoOn) {
  const Served served("ipu");
  for (const std::string request : {"", "[", "[1]", R"({"do": 1})", R"({"do": "dance"})",
                                    R"({"do": "inject", "faults": ","})", R"({"do": "debug", "tile": "1:0"})"}) {
    const FileDescriptor socket = management::connect_to(management::name_for_socket(served.socket).value());
    std::string answer;
    EXPECT_TRUE(send_text(socket.get(), request + "\n") && receive_text(socket.get(), answer));
    EXPECT_THAT(answer, Says("error")) << request;
  }
}

}  // namespace

}  // namespace ipusim::test
