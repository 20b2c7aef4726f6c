#include "tools/cli/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

#include "runtime/device/device_process.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::cli {
namespace {

std::mutex mutex;
/// The source of the GracefulStop that lives now, if there is one.
std::stop_source* graceful = nullptr;
std::atomic<int> last_signal = 0;

bool stop_gracefully() {
  const std::lock_guard lock(mutex);
  return graceful != nullptr && graceful->request_stop();
}

}  // namespace

void stop_on_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    do {
      int number = 0;
      sigwait(&signals, &number);
      last_signal = number;
      if (::isatty(STDERR_FILENO) != 0) std::fputs("\n", stderr);
    } while (stop_gracefully());
    DeviceProcess::kill_all();
    print_interrupted_json();
    std::fputs("interrupted\n", stderr);
    ::_exit(128 + last_signal);
  }).detach();
}

GracefulStop::GracefulStop() {
  const std::lock_guard lock(mutex);
  graceful = &source_;
}

GracefulStop::~GracefulStop() {
  const std::lock_guard lock(mutex);
  graceful = nullptr;
}

void GracefulStop::throw_if_signalled() const {
  if (source_.stop_requested()) throw Interrupted(last_signal);
}

}  // namespace ipusim::cli
