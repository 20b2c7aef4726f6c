#include "tools/conformance/device_sources.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "cosim/tlm_bus.hpp"
#include "driver/kernel_bus.hpp"
#include "runtime/device/device_pool.hpp"
#include "runtime/device/device_process.hpp"
#include "runtime/device/management_client.hpp"
#include "spec/management.hpp"
#include "support/process.hpp"

namespace ipusim::conformance {
namespace {

/// Serves a machine for as long as this object and its process last.
class Server {
 public:
  Server(const Machine& machine, int threads) {
    std::error_code error;
    socket_ = std::filesystem::temp_directory_path(error) / fmt::format("ipusim-conformance-{}", ::getpid());
    if (error) throw InputError("cannot use the temporary folder that TMPDIR names: {}", error.message());
    // The device would warn of each rule that a requirement breaks on purpose.
    const FileDescriptor nowhere(::open("/dev/null", O_WRONLY | O_CLOEXEC));
    process_ = ChildProcess::start(
        DeviceProcess::command_for(machine, threads, socket_),
        {.descriptors = {{STDERR_FILENO, nowhere.get()}}, .unblock_signals = true, .signal_when_parent_ends = SIGTERM});
    while (!std::filesystem::exists(socket_)) {
      if (process_.has_ended())
        throw UnrecoverableError("cannot serve a device at {}; 'ipusim serve' says why", socket_);
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  /// SIGTERM lets the device remove its socket.
  ~Server() { process_.stop(SIGTERM); }

  [[nodiscard]] const std::string& socket() const { return socket_; }

 private:
  std::string socket_;
  ChildProcess process_;
};

struct Platform {
  sim::Ipu ipu;
  cosim::TlmBus bus;

  explicit Platform(const Machine& machine) : ipu("ipu", machine), bus("bus", ipu) {}
};

}  // namespace

DeviceSource in_process_source(const Machine& machine) {
  return [platform = std::make_shared<Platform>(machine)](const auto& use) {
    use({platform->bus, [&](const std::string& faults) {
           for (const InjectedFault& fault : parse_faults(faults, "the fault")) platform->ipu.faults().arm(fault);
         }});
  };
}

DeviceSource shared_source(const std::string& pool) {
  const std::string path = take_device(pool, waits_for_devices()).path;
  const bool takes_faults = static_cast<bool>(management::connect_to(management::name_for_socket(path).value_or("")));
  return [=](const auto& use) {
    const TakenDevice device = take_device(path, true);
    const ManagementClient client = ManagementClient::for_socket(path);
    bool injected = false;
    const auto inject = [&](const std::string& faults) {
      injected = true;
      client.inject(faults);
    };
    std::exception_ptr error;
    try {
      // Time then passes as it does over TLM, so a driver gets the same verdicts.
      if (auto* served = dynamic_cast<driver::VfioUserBus*>(device.bus.get()); served != nullptr && takes_faults)
        (void)served->advance(0);
      const bool is_kernels = dynamic_cast<driver::KernelBus*>(device.bus.get()) != nullptr;
      use({*device.bus, takes_faults ? std::function(inject) : nullptr, is_kernels});
    } catch (...) {
      error = std::current_exception();
    }
    if (injected) client.disarm();
    if (error) std::rethrow_exception(error);
  };
}

DeviceSource private_source(const Machine& machine, int threads) {
  const auto server = std::make_shared<Server>(machine, threads);
  return [server, source = shared_source(server->socket())](const auto& use) { source(use); };
}

}  // namespace ipusim::conformance
