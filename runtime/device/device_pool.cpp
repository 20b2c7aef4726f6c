#include "runtime/device/device_pool.hpp"

#include <fcntl.h>

#include <algorithm>
#include <thread>

#include "driver/kernel_bus.hpp"
#include "runtime/device/management_client.hpp"
#include "spec/management.hpp"
#include "support/error.hpp"
#include "support/sockets.hpp"

namespace ipusim {
namespace {

namespace fs = std::filesystem;
using driver::Status;

/// Connects to the device at `path`. Returns null if another process is using it.
std::shared_ptr<driver::VfioUserBus> try_socket(const std::string& path) {
  const SocketAddress address = SocketAddress::of_path(path);
  FileDescriptor socket = unix_socket();
  const int fd = socket.get();
  if (!connect_socket(fd, address)) throw UnrecoverableError("cannot reach a device at {}: {}", path, errno_text());
  auto bus = std::make_shared<driver::VfioUserBus>(std::move(socket));
  // A device answers the first message at once, and may take its time afterwards. Another server may never answer.
  constexpr int first_answer_seconds = 10;
  set_timeout(fd, SO_RCVTIMEO, first_answer_seconds);
  const Status status = bus->open();
  set_timeout(fd, SO_RCVTIMEO, 0);
  if (status == Status::busy) return nullptr;
  if (status != Status::ok) throw UnrecoverableError("the server at {} does not answer as a vfio-user device", path);
  return bus;
}

/// The same for a device file of Linux's driver.
std::shared_ptr<driver::Bus> try_device_file(const std::string& path) {
  FileDescriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  if (file) return std::make_shared<driver::KernelBus>(std::move(file));
  if (errno == EBUSY || errno == EAGAIN) return nullptr;
  const char* advice = errno == EPERM ? "; without an IOMMU, it needs CAP_SYS_RAWIO" : "";
  throw UnrecoverableError("cannot open {}: {}{}", path, errno_text(), advice);
}

}  // namespace

bool is_switched_on(const char* variable) {
  const char* setting = std::getenv(variable);
  const std::string_view value = setting != nullptr ? setting : "";
  if (!value.empty() && value != "0" && value != "1") throw InputError("{} must be 0 or 1, not '{}'", variable, value);
  return value == "1";
}

std::vector<std::string> sockets_in(const std::string& pool) {
  std::error_code ignored;
  if (pool == "any" && !fs::exists(pool, ignored)) return served_sockets();
  if (!fs::is_directory(pool, ignored)) return {pool};
  std::vector<std::string> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(pool, ignored)) {
    // Other programs' sockets in the folder are left alone.
    const auto name = management::name_for_socket(entry.path());
    if (name && entry.is_socket(ignored) && !entry.path().filename().string().starts_with('.') &&
        management::connect_to(*name))
      paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

TakenDevice take_device(const std::string& pool, bool wait) {
  constexpr std::chrono::milliseconds between_tries{20};
  for (;; std::this_thread::sleep_for(between_tries)) {
    const std::vector<std::string> paths = sockets_in(pool);
    if (paths.empty()) throw UnrecoverableError("no device is served in '{}'; start one with 'ipusim serve'", pool);
    size_t failures = 0;
    for (const std::string& path : paths) {
      try {
        std::error_code ignored;
        if (auto bus = fs::is_character_file(path, ignored) ? try_device_file(path) : try_socket(path))
          return {std::move(bus), path};
      } catch (const UnrecoverableError&) {
        if (++failures == paths.size()) throw;
      }
    }
    if (wait) continue;
    throw UnrecoverableError(
        "{} in use by another process; 'ipusim info' says which, and IPUSIM_WAIT_FOR_DEVICE=1 waits",
        paths.size() == 1 ? fmt::format("the device at {} is", paths[0]) : fmt::format("each device in '{}' is", pool));
  }
}

}  // namespace ipusim
