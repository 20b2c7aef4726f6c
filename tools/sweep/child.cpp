#include "tools/sweep/child.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "support/error.hpp"
#include "support/files.hpp"

namespace ipusim::sweep {
namespace {

constexpr size_t max_output_bytes = size_t{64} << 20;
constexpr int cannot_start = 127;

/// Its number is above those that a child's files take, so that moving one into place never closes another.
FileDescriptor memory_file(std::string_view content) {
  const FileDescriptor made(::memfd_create("ipusim-sweep", MFD_CLOEXEC));
  FileDescriptor file(made ? ::fcntl(made.get(), F_DUPFD_CLOEXEC, 4) : -1);
  if (!file) throw Error("cannot make a file in memory: {}", errno_text());
  while (!content.empty()) {
    const ssize_t written = ::write(file.get(), content.data(), content.size());
    if (written < 0) throw Error("cannot write a file in memory: {}", errno_text());
    content.remove_prefix(written);
  }
  return file;
}

std::string content_of(const FileDescriptor& file) {
  return read_file(fmt::format("/dev/fd/{}", file.get()), max_output_bytes);
}

}  // namespace

ChildResult run_child(std::vector<std::string> command, std::string attachment) {
  // By the number that each has in the child.
  const std::array files = {memory_file(""), memory_file(""), memory_file(""), memory_file(attachment)};
  std::string().swap(attachment);
  std::vector<char*> argv(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();

  // posix_spawn cannot ask for a signal at the parent's death.
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw Error("cannot start {}: {}", command[0], errno_text());
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    for (int number = 0; number < std::ssize(files); ++number) ::dup2(files[number].get(), number);
    if (::getppid() == parent) ::execv(argv[0], argv.data());
    ::_exit(cannot_start);
  }
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw Error("cannot wait for {}: {}", command[0], errno_text());
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), content_of(files[STDOUT_FILENO]),
          content_of(files[STDERR_FILENO])};
}

}  // namespace ipusim::sweep
