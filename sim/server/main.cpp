// The device process. The runtime and `ipusim serve` start it; see runtime/device/device_process.hpp.

#include <sys/socket.h>
#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/task_arena.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "sim/server/listener.hpp"
#include "sim/server/server.hpp"
#include "spec/device_descriptors.hpp"
#include "spec/machine/reader.hpp"
#include "spec/management.hpp"
#include "support/internal_error.hpp"

namespace {

using namespace ipusim;

void complain(const char* text, bool to_owner) {
  if (!to_owner || ::dprintf(inherited::complaint, "%s", text) < 0) fmt::print(stderr, "error: {}\n", text);
}

[[noreturn]] void serve_privately(sim::Server& server) {
  const bool reachable = server.management().listen(management::name_for_process(::getpid()), "");
  if (const char* wait = std::getenv("IPUSIM_WAIT_FOR_DEBUGGER");
      reachable && wait != nullptr && std::string_view(wait) == "1") {
    fmt::print(stderr, "waiting for 'ipusim debug --pid {}'\n", ::getpid());
    server.management().await_debugger();
  }
  // The original stays open until the process ends, so that the owner finds the reason for a failure already written.
  server.serve(FileDescriptor(::dup(inherited::client)));
  // Taking thousands of modules apart would only keep the parent waiting.
  std::_Exit(0);
}

[[noreturn]] void serve(const Machine& machine, const std::string& socket_path, const Share& share) {
  std::optional<sim::Peers> peers;
  if (share.ranks > 1) peers.emplace(share, FileDescriptor(inherited::relay));
  sim::Server server("device", machine, peers ? &*peers : nullptr);
  const auto warn = [](const std::string& text) { std::fputs(fmt::format("warning: {}\n", text).c_str(), stderr); };
  server.ipu().on_board_notice = warn;
  sc_core::sc_start(sc_core::SC_ZERO_TIME);
  if (socket_path.empty()) serve_privately(server);
  server.ipu().on_broken_rule = warn;
  const FileDescriptor listener = sim::listen_at(socket_path, [&](const std::string& draft) {
    if (!server.management().listen(management::name_for_socket(draft).value_or(""),
                                    std::filesystem::absolute(socket_path)))
      warn(fmt::format("tools will not find this device: {}", errno_text()));
  });
  fmt::print(stderr, "serving {} at {}\n", machine.name, socket_path);
  server.share(listener);
}

void simulate(const Machine& machine, const std::string& socket_path, const Share& share) {
  try {
    serve(machine, socket_path, share);
  } catch (const sc_core::sc_report& report) {
    // The kernel wraps what a process throws, and adds lines about itself.
    throw Error("{}", report.get_msg());
  }
}

}  // namespace

int sc_main(int argc, char** argv) {
  if (argc != 5 && argc != 8) {
    fmt::print(stderr,
               "usage: ipusim-device NAME YAML THREADS SOCKET [RANK RANKS CHIPS]; use 'ipusim serve' instead\n");
    return 2;
  }
  try {
    // Its standard error, or what a client passed for an eventfd, may be a pipe that nobody reads.
    std::signal(SIGPIPE, SIG_IGN);
    const int requested = std::stoi(argv[3]);
    const int threads = requested > 0 ? requested : tbb::info::default_concurrency();
    const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
    const auto number = [&](int index) { return static_cast<uint32_t>(std::stoi(argv[index])); };
    const Share share = argc == 8 ? Share{number(5), number(6), number(7)} : Share{};
    tbb::task_arena(threads).execute(
        [&] { during("simulating the device", [&] { simulate(parse_machine(argv[2], argv[1]), argv[4], share); }); });
  } catch (const InputError& error) {
    complain(error.what(), *argv[4] == '\0');
    return 2;
  } catch (const std::exception& error) {
    const bool internal = std::string_view(error.what()).starts_with(InternalError::phrase);
    complain(error.what(), argc == 8 || (internal && *argv[4] == '\0'));
  }
  return 3;
}

int main(int argc, char** argv) {
  ::setenv("SYSTEMC_DISABLE_COPYRIGHT_MESSAGE", "1", 1);
  return sc_core::sc_elab_and_sim(argc, argv);
}
