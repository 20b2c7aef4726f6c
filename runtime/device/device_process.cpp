#include "runtime/device/device_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <mutex>
#include <set>
#include <vector>

#include "spec/device_descriptors.hpp"
#include "spec/elf_file.hpp"
#include "spec/machine/keys.hpp"
#include "spec/machine/reader.hpp"
#include "spec/mailbox.hpp"
#include "spec/management.hpp"
#include "support/error.hpp"

/// The installed CMake package defines this in the programs that use it.
extern "C" [[gnu::weak]] const char* ipusim_installed_device();

namespace ipusim {
namespace {

struct Children {
  std::mutex mutex;
  std::set<pid_t> pids;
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

std::vector<std::string> command_for(const Machine& machine, int threads, const std::string& socket_path) {
  DeviceProcess::check(machine);
  return {DeviceProcess::program(), machine.name, to_yaml(machine) + to_yaml(machine.setup), std::to_string(threads),
          socket_path};
}

std::vector<char*> argv_of(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

int kill_and_reap(pid_t pid) {
  ::kill(pid, SIGKILL);
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

std::string DeviceProcess::program() {
  const char* named = std::getenv("IPUSIM_DEVICE_PROGRAM");
  return named != nullptr ? named : shipped_program();
}

std::string DeviceProcess::shipped_program() {
  std::string beside = beside_this_program("ipusim-device");
  if (std::error_code ignored; std::filesystem::exists(beside, ignored)) return beside;
  return ipusim_installed_device != nullptr ? ipusim_installed_device() : IPUSIM_BUILT_DEVICE;
}

DeviceProcess::DeviceProcess(const Machine& machine, int threads, const Share& share, const FileDescriptor& relay)
    : complaint_(::memfd_create("ipusim-complaint", MFD_CLOEXEC)),
      // Waves and recordings take time to complete.
      grace_ms_(machine.setup.rtl.waves.empty() && machine.setup.rtl.record.empty() ? 50 : 60'000) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw UnrecoverableError("cannot make a socket for the device: {}", errno_text());
  }
  socket_ = FileDescriptor(ends[0]);
  const FileDescriptor theirs(ends[1]);
  std::vector<std::string> command = command_for(machine, threads, "");

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // Any descriptor may have the number that another is to get.
  const FileDescriptor complaint(::fcntl(complaint_.get(), F_DUPFD_CLOEXEC, inherited::relay + 1));
  const FileDescriptor links(::fcntl(relay.get(), F_DUPFD_CLOEXEC, inherited::relay + 1));
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), inherited::client);
  posix_spawn_file_actions_adddup2(&actions, complaint.get(), inherited::complaint);
  if (links) {
    posix_spawn_file_actions_adddup2(&actions, links.get(), inherited::relay);
    for (const uint32_t number : {share.rank, share.ranks, share.chips}) command.push_back(std::to_string(number));
  }
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, (links ? inherited::relay : inherited::complaint) + 1);
  // In a group of its own, the device does not see the terminal's Ctrl-C, which is for its owner to handle.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  const std::lock_guard lock(children().mutex);
  const int error = ::posix_spawn(&pid_, command[0].c_str(), &actions, &attributes, argv_of(command).data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw UnrecoverableError("cannot start the device program {}: {}", command[0],
                             std::generic_category().message(error));
  children().pids.insert(pid_);
}

DeviceProcess::~DeviceProcess() {
  // A forked copy of the owner leaves the device to the original.
  if (!owner_.is_this_one()) return;
  // Its socket is closed by now. Left a moment, it ends by itself, and first tells any debugger.
  if (const FileDescriptor process = management::watch_process(pid_); process && ending_.empty()) {
    pollfd end{process.get(), POLLIN};
    ::poll(&end, 1, grace_ms_);
  }
  finish();
}

const std::string& DeviceProcess::finish() {
  const std::lock_guard lock(children().mutex);
  if (children().pids.erase(pid_) == 0) return ending_;
  const int status = kill_and_reap(pid_);
  ending_ = WIFSIGNALED(status)
                ? fmt::format("was killed by signal {} ({})", WTERMSIG(status), ::strsignal(WTERMSIG(status)))
                : fmt::format("exited with status {}", WEXITSTATUS(status));
  return ending_;
}

std::string DeviceProcess::complaint() const {
  constexpr size_t max_bytes = 1 << 16;
  std::string text(max_bytes, '\0');
  text.resize(std::max<ssize_t>(::pread(complaint_.get(), text.data(), text.size(), 0), 0));
  return text;
}

void DeviceProcess::kill_all() {
  // Left locked: other threads must neither start a device nor report these as lost.
  children().mutex.lock();
  for (const pid_t pid : children().pids) kill_and_reap(pid);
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
  if (!setup.traffic_log.empty() &&
      !FileDescriptor(::open(setup.traffic_log.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666)) &&
      errno != ENXIO)
    throw InputError("cannot write the log {}: {}", setup.traffic_log, errno_text());
  if (!setup.instruction_log.empty()) make_folder(setup.instruction_log);
}

std::string beside_this_program(const std::string& name) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename(name);
}

void replace_process(std::vector<std::string> words) {
  sigset_t none;
  sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  ::execv(words[0].c_str(), argv_of(words).data());
  throw UnrecoverableError("cannot start the program {}: {}", words[0], errno_text());
}

}  // namespace ipusim
