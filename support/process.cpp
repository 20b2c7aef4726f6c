// Neither posix_spawn nor a library over it can ask for a signal at the parent's end. The libraries that can do so use
// fork, which copies the page tables of a parent that may hold gigabytes of a model. So programs start with vfork.

#include "support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>

namespace ipusim {
namespace {

/// Shells give the same status to a command that cannot be run.
constexpr int cannot_start_status = 127;

sigset_t no_signals() {
  sigset_t none;
  sigemptyset(&none);
  return none;
}

std::vector<char*> argv_of(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

/// The paths at which to try the program, in order.
std::vector<std::string> places_of(const std::string& program, bool search_path) {
  if (!search_path || program.empty() || program.find('/') != std::string::npos) return {program};
  const char* variable = std::getenv("PATH");
  const std::string_view folders = variable != nullptr ? variable : "/bin:/usr/bin";
  std::vector<std::string> places;
  for (size_t start = 0; start <= folders.size();) {
    const size_t end = std::min(folders.find(':', start), folders.size());
    places.push_back(std::filesystem::path(folders.substr(start, end - start)) / program);
    start = end + 1;
  }
  return places;
}

/// Applies the options inside a new child. The parent constructs it, and the child only makes system calls: another of
/// the parent's threads may hold any lock, the allocator's included.
class Preparation {
 public:
  explicit Preparation(const ProcessOptions& options) : options_(options), copies_(options.descriptors.size()) {
    if (!options.descriptors.empty())
      first_unused_ = std::ranges::max(options.descriptors, {}, &ProcessOptions::Descriptor::number).number + 1;
    if (!options.unblock_signals) ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked_);
  }

  /// Returns false on failure, and errno says why.
  bool apply() {
    if (!tie_to_parent() || !join_group() || !place_descriptors()) return false;
    if (!options_.folder.empty() && ::chdir(options_.folder.c_str()) != 0) return false;
    ::pthread_sigmask(SIG_SETMASK, &blocked_, nullptr);
    return true;
  }

 private:
  [[nodiscard]] bool tie_to_parent() const {
    if (options_.signal_when_parent_ends == 0) return true;
    if (::prctl(PR_SET_PDEATHSIG, options_.signal_when_parent_ends) != 0) return false;
    // If the parent ended before the request, no signal will come.
    errno = ESRCH;
    return ::getppid() == parent_;
  }

  [[nodiscard]] bool join_group() const {
    if (options_.group == ProcessOptions::Group::own) return ::setpgid(0, 0) == 0;
    return options_.group != ProcessOptions::Group::own_session || ::setsid() >= 0;
  }

  /// Every source is first copied above all the numbers, so that placing one descriptor never closes another's source.
  bool place_descriptors() {
    const auto& wanted = options_.descriptors;
    // A copy could take the number of a source that is not open, and be mistaken for it.
    if (std::ranges::any_of(wanted, [](const auto& each) { return ::fcntl(each.source, F_GETFD) < 0; })) return false;
    for (size_t i = 0; i < wanted.size(); ++i) {
      copies_[i] = ::fcntl(wanted[i].source, F_DUPFD, first_unused_);
      if (copies_[i] < 0) return false;
    }
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (::dup2(copies_[i], wanted[i].number) < 0) return false;
      ::close(copies_[i]);
    }
    if (options_.close_higher_descriptors) ::closefrom(first_unused_);
    return true;
  }

  const ProcessOptions& options_;
  pid_t parent_ = ::getpid();
  sigset_t blocked_ = no_signals();
  int first_unused_ = STDERR_FILENO + 1;
  std::vector<int> copies_;
};

/// What the child of vfork needs in order to execute its program, and where it reports a failure.
struct Launch {
  Preparation preparation;
  std::vector<std::string> places;
  std::vector<char*> argv;
  /// A value of errno, which the child writes straight into its parent's memory.
  volatile int error = 0;
};

/// A handler that ran in the child of vfork would change its parent's memory. Ignored signals stay ignored.
void remove_signal_handlers() {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (::sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN || action.sa_handler == SIG_DFL)
      continue;
    action = {};
    action.sa_handler = SIG_DFL;
    ::sigaction(number, &action, nullptr);
  }
}

/// Returns only on failure, with a value of errno. Unlike execvp, it never gives a file that is no program to a shell.
int execute_first_found(const Launch& launch) {
  bool was_denied = false;
  for (const std::string& place : launch.places) {
    ::execv(place.c_str(), launch.argv.data());
    if (errno != ENOENT && errno != ENOTDIR && errno != EACCES) return errno;
    was_denied = was_denied || errno == EACCES;
  }
  return was_denied ? EACCES : errno;
}

/// The child runs on the calling thread's stack, and that thread sleeps until the child has executed its program or has
/// exited. This is a function of its own so that the child cannot overwrite a variable that the parent still needs.
[[gnu::noinline]] pid_t vfork_and_execute(Launch& launch) {
  // NOLINTNEXTLINE(bugprone-unsafe-functions): posix_spawn cannot ask for a signal at the end of the parent.
  const pid_t pid = ::vfork();
  if (pid != 0) return pid;
  remove_signal_handlers();
  launch.error = launch.preparation.apply() ? execute_first_found(launch) : errno;
  ::_exit(cannot_start_status);
}

/// It is noexcept because an exception would otherwise unwind into the copy of the parent's own code.
[[noreturn]] void run_in_copy(Preparation& preparation, const std::function<int()>& body) noexcept {
  ::_exit(preparation.apply() ? body() : cannot_start_status);
}

}  // namespace

StartError::StartError(std::string_view subject, int error_number)
    : UnrecoverableError("cannot start {}: {}", subject, std::generic_category().message(error_number)),
      error_number_(error_number) {}

std::string StartError::cause() const { return std::generic_category().message(error_number_); }

std::string ProcessEnding::describe() const {
  return signal != 0 ? fmt::format("was killed by signal {} ({})", signal, ::strsignal(signal))
                     : fmt::format("exited with status {}", exit_status);
}

ChildProcess& ChildProcess::operator=(ChildProcess&& other) noexcept {
  std::swap(pid_, other.pid_);
  std::swap(ending_, other.ending_);
  std::swap(owner_, other.owner_);
  return *this;
}

ChildProcess::~ChildProcess() {
  if (owner_.is_this_one()) stop(SIGKILL);
}

ChildProcess ChildProcess::start(std::vector<std::string> command, const ProcessOptions& options) {
  Launch launch{Preparation(options), places_of(command.at(0), options.search_path), argv_of(command)};
  // The child inherits this mask, so it takes no signal until it has removed the parent's handlers.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = vfork_and_execute(launch);
  const int error = pid < 0 ? errno : launch.error;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);

  ChildProcess child(std::max(pid, 0));
  if (error != 0) throw StartError("the program " + command[0], error);
  return child;
}

ChildProcess ChildProcess::start_copy(const std::function<int()>& body, const ProcessOptions& options) {
  Preparation preparation(options);
  const pid_t pid = ::fork();
  if (pid < 0) throw StartError("a process", errno);
  if (pid == 0) run_in_copy(preparation, body);
  return ChildProcess(pid);
}

void ChildProcess::collect(int flags) {
  if (ending_) return;
  int status = 0;
  // To waitpid, an ID of 0 would mean any child.
  const pid_t found = pid_ == 0 ? -1 : static_cast<pid_t>(TEMP_FAILURE_RETRY(::waitpid(pid_, &status, flags)));
  if (found < 0) {
    ending_ = ProcessEnding{.is_known = false};
  } else if (found > 0) {
    ending_ = WIFSIGNALED(status) ? ProcessEnding{.signal = WTERMSIG(status)} : ProcessEnding{WEXITSTATUS(status)};
  }
}

ProcessEnding ChildProcess::wait() {
  collect(0);
  return *ending_;
}

ProcessEnding ChildProcess::stop(int signal) {
  // Once a child's status has been collected, its ID may be another process's.
  if (!has_ended()) ::kill(pid_, signal);
  return wait();
}

bool ChildProcess::has_ended() {
  collect(WNOHANG);
  return ending_.has_value();
}

void ChildProcess::wait_at_most(int milliseconds) const {
  if (const FileDescriptor watch = watch_process(pid_)) {
    pollfd end{watch.get(), POLLIN};
    ::poll(&end, 1, milliseconds);
  }
}

pid_t ChildProcess::release() { return std::exchange(pid_, 0); }

void replace_process(std::vector<std::string> words) {
  const std::vector<char*> argv = argv_of(words);
  const sigset_t none = no_signals();
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  ::execv(words.at(0).c_str(), argv.data());
  const int error = errno;
  throw StartError("the program " + words[0], error);
}

FileDescriptor watch_process(pid_t pid) { return FileDescriptor(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))); }

std::string beside_this_program(const std::string& name) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename(name);
}

}  // namespace ipusim
