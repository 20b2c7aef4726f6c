#include "sim/server/listener.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "support/error.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"

namespace ipusim::sim {
namespace {

// These are global because the signal handler needs them.
SocketAddress published;
pid_t janitor = 0;

extern "C" void remove_socket_and_exit(int /*signal*/) {
  ::unlink(published.native.sun_path);
  if (janitor > 0 && ::kill(janitor, SIGKILL) == 0) ::waitpid(janitor, nullptr, 0);
  ::_exit(0);
}

/// Removes a socket at which nobody listens. Returns false if a live socket, or another kind of file, is there.
bool remove_if_abandoned(const SocketAddress& address) {
  struct stat status {};
  if (::lstat(address.native.sun_path, &status) != 0) return true;
  const FileDescriptor probe = unix_socket(SOCK_NONBLOCK);
  if (!S_ISSOCK(status.st_mode) || connect_socket(probe.get(), address) || errno != ECONNREFUSED) return false;
  ::unlink(address.native.sun_path);
  return true;
}

/// Nothing runs after SIGKILL, so another process waits for this one's end, and removes the socket under either name.
void start_janitor(const SocketAddress& draft) {
  const FileDescriptor server = watch_process(::getpid());
  if (!server) return;
  const auto tidy_up_after_server = [&] {
    ::prctl(PR_SET_NAME, "ipusim-janitor");
    for (pollfd end{STDIN_FILENO, POLLIN}; ::poll(&end, 1, -1) < 0;) {
    }
    remove_if_abandoned(draft);
    remove_if_abandoned(published);
    return 0;
  };
  // It keeps none of the server's files open, since whoever reads the server's output waits for that to close.
  const ProcessOptions options{.descriptors = {{STDIN_FILENO, server.get()}},
                               .close_higher_descriptors = true,
                               .group = ProcessOptions::Group::own_session};
  try {
    janitor = ChildProcess::start_copy(tidy_up_after_server, options).release();
  } catch (const StartError&) {
    // The server can do without: the next one at this path replaces a socket that was left.
  }
}

}  // namespace

FileDescriptor listen_at(const std::string& path, const std::function<void(const std::string&)>& prepare) {
  published = SocketAddress::of_path(path);
  if (!remove_if_abandoned(published)) {
    if (std::error_code ignored; !is_socket(std::filesystem::symlink_status(path, ignored)))
      throw InputError("{} exists and is not a socket", path);
    throw InputError("another server is listening at {}", path);
  }

  // A socket exists from bind() but refuses connections until listen(), so it gets its name afterwards.
  const std::string draft = std::filesystem::path(path).replace_filename(fmt::format(".{:x}", ::getpid()));
  const SocketAddress address = SocketAddress::of_path(draft);
  start_janitor(address);
  FileDescriptor listener = unix_socket();
  if (!bind_socket(listener.get(), address)) throw InputError("cannot listen at {}: {}", path, errno_text());
  prepare(draft);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, remove_socket_and_exit);
  const bool listening = ::chmod(draft.c_str(), S_IRUSR | S_IWUSR) == 0 && ::listen(listener.get(), SOMAXCONN) == 0 &&
                         ::link(draft.c_str(), path.c_str()) == 0;
  const std::string cause = errno_text();
  ::unlink(draft.c_str());
  if (!listening) throw InputError("cannot listen at {}: {}", path, cause);
  return listener;
}

}  // namespace ipusim::sim
