#include "tools/sweep/child.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace ipusim::sweep {
namespace {

constexpr size_t max_output_bytes = size_t{64} << 20;
/// The descriptor that `attachment_path` names.
constexpr int attachment_number = 3;

FileDescriptor memory_file(std::string_view content) {
  FileDescriptor file(::memfd_create("ipusim-sweep", MFD_CLOEXEC));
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
  const FileDescriptor in = memory_file("");
  const FileDescriptor out = memory_file("");
  const FileDescriptor err = memory_file("");
  const FileDescriptor attached = memory_file(attachment);
  // A model may take gigabytes, so this copy is freed before the child makes its own.
  std::string().swap(attachment);

  ProcessOptions options{.descriptors = {{STDIN_FILENO, in.get()},
                                         {STDOUT_FILENO, out.get()},
                                         {STDERR_FILENO, err.get()},
                                         {attachment_number, attached.get()}},
                         .signal_when_parent_ends = SIGTERM};
  options.search_path = true;
  const std::string program = command.at(0);
  const ProcessEnding ending = ChildProcess::start(std::move(command), options).wait();
  if (!ending.is_known) throw Error("cannot wait for {}; is SIGCHLD ignored?", program);
  return {ending.code(), content_of(out), content_of(err)};
}

}  // namespace ipusim::sweep
