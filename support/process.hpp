#pragma once

// The one place where ipusim starts a process or executes a program.

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/owning_process.hpp"

namespace ipusim {

/// How a child differs from its parent. By default it has the parent's folder, process group, blocked signals and open
/// descriptors, and it may outlive the parent.
struct ProcessOptions {
  /// The child has the parent's descriptor `source` under the number `number`.
  struct Descriptor {
    int number;
    int source;
  };

  enum class Group {
    parents,
    /// It leads a process group of its own, so the terminal's Ctrl-C does not reach it.
    own,
    /// It leads a session of its own, so the terminal's hang-up does not reach it either.
    own_session,
  };

  /// All take effect at once, so one's `number` may be another's `source`.
  std::vector<Descriptor> descriptors;
  /// Closes every descriptor above the highest `number`, and above standard error if there are no `descriptors`.
  bool close_higher_descriptors = false;
  /// The child's working folder, from which a relative path of the program is followed too.
  std::string folder;
  /// Looks for a program whose name has no slash in the folders of PATH, and not in the working folder.
  bool search_path = false;
  Group group = Group::parents;
  /// Starts the child with no signal blocked.
  bool unblock_signals = false;
  /// The child gets this signal, unless it is 0, when the *thread* that started it ends, however that happens.
  int signal_when_parent_ends = 0;
};

/// A process could not be made, prepared as its options say, or given its program.
class StartError : public UnrecoverableError {
 public:
  /// `subject` completes the phrase "cannot start ...", and `error_number` is a value of errno.
  StartError(std::string_view subject, int error_number);

  /// The system's words for what went wrong.
  [[nodiscard]] std::string cause() const;

 private:
  int error_number_;
};

/// How a process ended.
struct ProcessEnding {
  /// This is 0 if a signal ended the process.
  int exit_status = 0;
  /// This is 0 if the process exited.
  int signal = 0;
  /// False if something else collected the status first, as the system does while SIGCHLD is ignored.
  bool is_known = true;

  /// The exit status, or minus the signal.
  [[nodiscard]] int code() const { return signal != 0 ? -signal : exit_status; }
  /// Either "exited with status 1" or "was killed by signal 9 (Killed)".
  [[nodiscard]] std::string describe() const;
};

/// Owns a child process, which is killed if it still runs when this object ends. A copy of the object in a forked
/// process leaves the child alone. One thread at a time may use the members that are not const.
class ChildProcess {
 public:
  ChildProcess() = default;
  ChildProcess(ChildProcess&& other) noexcept { *this = std::move(other); }
  ChildProcess& operator=(ChildProcess&& other) noexcept;
  ~ChildProcess();

  /// Starts the program `command[0]`, with no shell, and returns once it has been executed. Any thread may call this.
  /// The parent's memory is not copied, so its size does not matter. Throws StartError.
  static ChildProcess start(std::vector<std::string> command, const ProcessOptions& options = {});

  /// Runs `body` in a copy of this process, which then exits with the status that `body` returns. The copy has only the
  /// calling thread, so `body` must not need a lock that another thread may hold. The copy flushes no stream and
  /// destroys nothing as it exits. It aborts if `body` throws, and exits with 127 if the options cannot be applied.
  /// Throws StartError.
  static ChildProcess start_copy(const std::function<int()>& body, const ProcessOptions& options = {});

  [[nodiscard]] pid_t pid() const { return pid_; }

  /// Waits for the child's end. Later calls give the same answer.
  ProcessEnding wait();
  /// Sends the signal if the child still runs, and waits for its end.
  ProcessEnding stop(int signal);
  /// Does not wait.
  bool has_ended();
  /// Waits until the child ends or the time has passed. Call it only before the child has been waited for.
  void wait_at_most(int milliseconds) const;
  /// Lets the child run on after this object has ended, and returns its process ID.
  pid_t release();

 private:
  explicit ChildProcess(pid_t pid) : pid_(pid) {}
  /// Sets `ending_` if the child has ended. `flags` are those of waitpid(2).
  void collect(int flags);

  pid_t pid_ = 0;
  std::optional<ProcessEnding> ending_;
  OwningProcess owner_;
};

/// Has this process become the program `words[0]`, with no signal blocked. Throws StartError.
[[noreturn]] void replace_process(std::vector<std::string> words);

/// A descriptor that becomes readable when the process ends. It is empty if there is no such process.
FileDescriptor watch_process(pid_t pid);

/// The path that a program of this name has if it lies in the running program's folder.
std::string beside_this_program(const std::string& name);

}  // namespace ipusim
