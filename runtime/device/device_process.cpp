#include "runtime/device/device_process.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <mutex>
#include <set>
#include <vector>

#include "runtime/installation/installation.hpp"
#include "spec/device_descriptors.hpp"
#include "spec/elf_file.hpp"
#include "spec/machine/keys.hpp"
#include "spec/machine/reader.hpp"
#include "spec/mailbox.hpp"
#include "support/error.hpp"
#include "support/sockets.hpp"

namespace ipusim {
namespace {

/// The private devices of this process that have not been waited for.
struct Children {
  std::mutex mutex;
  std::set<ChildProcess*> running;
};

Children& children() {
  // Never destroyed, as a device may outlive other statics.
  static auto* const instance = [] {
    // A forked process has no devices yet, and the thread that may have held the mutex is not in it.
    ::pthread_atfork(nullptr, nullptr, [] { new (&children()) Children; });
    return new Children;
  }();
  return *instance;
}

}  // namespace

std::string DeviceProcess::program() {
  const char* named = std::getenv("IPUSIM_DEVICE_PROGRAM");
  return named != nullptr ? named : shipped_program();
}

std::string DeviceProcess::shipped_program() { return installation::device_program(); }

DeviceProcess::DeviceProcess(const Machine& machine, int threads, const Share& share, const FileDescriptor& relay)
    : complaint_(::memfd_create("ipusim-complaint", MFD_CLOEXEC)),
      // Waves and recordings take time to complete.
      grace_ms_(machine.setup.rtl.waves.empty() && machine.setup.rtl.record.empty() ? 50 : 60'000) {
  auto [ours, theirs] = socket_pair("the device");
  socket_ = std::move(ours);
  std::vector<std::string> command = command_for(machine, threads, "");
  ProcessOptions options{
      .descriptors = {{STDOUT_FILENO, STDERR_FILENO},
                      {inherited::client, theirs.get()},
                      {inherited::complaint, complaint_.get()}},
      .close_higher_descriptors = true,
      // The terminal's Ctrl-C is for the device's owner to handle.
      .group = ProcessOptions::Group::own,
      .unblock_signals = true,
  };
  if (relay) {
    options.descriptors.push_back({inherited::relay, relay.get()});
    for (const uint32_t number : {share.rank, share.ranks, share.chips}) command.push_back(std::to_string(number));
  }

  const std::lock_guard lock(children().mutex);
  try {
    process_ = ChildProcess::start(command, options);
  } catch (const StartError& error) {
    throw UnrecoverableError("cannot start the device program {}: {}", command[0], error.cause());
  }
  children().running.insert(&process_);
}

DeviceProcess::~DeviceProcess() {
  // A forked copy of the owner leaves the device to the original.
  if (!owner_.is_this_one()) return;
  // The owner has closed the socket by now. Given a moment, the device tells any debugger and then ends by itself.
  if (ending_.empty()) process_.wait_at_most(grace_ms_);
  finish();
}

const std::string& DeviceProcess::finish() {
  const std::lock_guard lock(children().mutex);
  if (children().running.erase(&process_) != 0) ending_ = process_.stop(SIGKILL).describe();
  return ending_;
}

std::string DeviceProcess::complaint() const {
  constexpr size_t max_bytes = 1 << 16;
  std::string text(max_bytes, '\0');
  text.resize(std::max<ssize_t>(::pread(complaint_.get(), text.data(), text.size(), 0), 0));
  return text;
}

void DeviceProcess::kill_all() {
  // The mutex stays locked, because other threads must neither start a device nor report these as lost.
  children().mutex.lock();
  for (ChildProcess* child : children().running) child->stop(SIGKILL);
}

std::vector<std::string> DeviceProcess::command_for(const Machine& machine, int threads,
                                                    const std::string& socket_path) {
  check(machine);
  return {program(), machine.name, to_yaml(machine) + to_yaml(machine.setup), std::to_string(threads), socket_path};
}

void DeviceProcess::become_server(const Machine& machine, int threads, const std::string& socket_path) {
  replace_process(command_for(machine, threads, socket_path));
}

/// Here a mistake is the user's input error. In the device it would only be a process that failed to start.
void DeviceProcess::check(Machine machine) {
  machine.chips = std::max<int64_t>(machine.chips, 1);
  check_setup(machine);
  const Machine::Setup& setup = machine.setup;
  if (!setup.board_firmware.empty())
    ElfFile::read(setup.board_firmware).check_fits(board_memory_bytes, "the board controller's memory");
  // ENXIO means a named pipe that has no reader yet, which the device will wait for.
  if (!setup.traffic_log.empty() &&
      !FileDescriptor(::open(setup.traffic_log.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666)) &&
      errno != ENXIO)
    throw InputError("cannot write the log {}: {}", setup.traffic_log, errno_text());
  if (!setup.instruction_log.empty()) make_folder(setup.instruction_log);
}

}  // namespace ipusim
