// The device process. The runtime and `ipusim serve` start it; see runtime/device_process.hpp.

#include <sys/socket.h>
#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <cstdio>

#include "sim/server/listener.hpp"
#include "sim/server/server.hpp"
#include "spec/error.hpp"
#include "spec/machine/reader.hpp"

namespace {

using namespace ipusim;

/// The descriptor on which a private device finds its client.
constexpr int inherited_client = 3;

[[noreturn]] void serve(const Machine& machine, const std::string& socket_path) {
  sim::Server server("device", machine);
  sc_core::sc_start(sc_core::SC_ZERO_TIME);
  if (socket_path.empty()) {
    server.serve(FileDescriptor(inherited_client));
    // Taking thousands of modules apart would only keep the parent waiting.
    std::_Exit(0);
  }
  const FileDescriptor listener = sim::listen_at(socket_path);
  fmt::print(stderr, "serving {} at {}\n", machine.name, socket_path);
  while (true) {
    FileDescriptor client(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (client) server.serve(std::move(client), listener.get());
  }
}

}  // namespace

int sc_main(int argc, char** argv) {
  if (argc != 5) {
    fmt::print(stderr, "usage: ipusim-device NAME YAML THREADS SOCKET; use 'ipusim serve' instead\n");
    return 2;
  }
  try {
    const int requested = std::stoi(argv[3]);
    const int threads = requested > 0 ? requested : tbb::info::default_concurrency();
    const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
    tbb::task_arena(threads).execute([&] { serve(parse_machine(argv[2], argv[1]), argv[4]); });
  } catch (const InputError& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
  }
  return 3;
}

int main(int argc, char** argv) {
  ::setenv("SYSTEMC_DISABLE_COPYRIGHT_MESSAGE", "1", 1);
  return sc_core::sc_elab_and_sim(argc, argv);
}
