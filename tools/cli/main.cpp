#include <unistd.h>

#include <csignal>
#include <thread>

#include "runtime/device_process.hpp"
#include "spec/error.hpp"
#include "tools/cli/arguments.hpp"

namespace {

/// A thread of its own takes the signals, so they stop the command whatever the others are doing.
void stop_on_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    int number = 0;
    sigwait(&signals, &number);
    ipusim::DeviceProcess::kill_all();
    std::fputs(::isatty(STDERR_FILENO) != 0 ? "\ninterrupted\n" : "interrupted\n", stderr);
    ::_exit(128 + number);
  }).detach();
}

int report(const char* message, int status) {
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", message);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  stop_on_signals();
  try {
    const int status = ipusim::cli::dispatch(argc, argv);
    return std::fflush(stdout) == 0 ? status : report("cannot write to standard output", 2);
  } catch (const ipusim::ApplicationError& error) {
    return report(error.what(), 1);
  } catch (const ipusim::InputError& error) {
    return report(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return report("the host is out of memory", 3);
  } catch (const std::exception& error) {
    return report(error.what(), 3);
  }
}
