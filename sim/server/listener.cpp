#include "sim/server/listener.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "spec/management.hpp"
#include "spec/vfio_user/channel.hpp"
#include "support/error.hpp"

namespace ipusim::sim {
namespace {

sockaddr_un published;
pid_t janitor = 0;

extern "C" void remove_socket_and_exit(int /*signal*/) {
  ::unlink(published.sun_path);
  if (janitor > 0 && ::kill(janitor, SIGKILL) == 0) ::waitpid(janitor, nullptr, 0);
  ::_exit(0);
}

/// False if something else is there.
bool remove_if_abandoned(const sockaddr_un& address) {
  struct stat status {};
  if (::lstat(address.sun_path, &status) != 0) return true;
  const FileDescriptor probe(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!S_ISSOCK(status.st_mode) ||
      ::connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 ||
      errno != ECONNREFUSED) {
    return false;
  }
  ::unlink(address.sun_path);
  return true;
}

/// Nothing runs after SIGKILL, so another process waits for this one's end, and removes the socket under either name.
void start_janitor(const sockaddr_un& draft) {
  const FileDescriptor server = management::watch_process(::getpid());
  if (!server || (janitor = ::fork()) != 0) return;
  ::setsid();
  ::prctl(PR_SET_NAME, "ipusim-janitor");
  ::dup2(server.get(), 0);
  ::closefrom(1);
  for (pollfd end{0, POLLIN}; ::poll(&end, 1, -1) < 0;) {
  }
  remove_if_abandoned(draft);
  remove_if_abandoned(published);
  ::_exit(0);
}

}  // namespace

FileDescriptor listen_at(const std::string& path, const std::function<void(const std::string&)>& prepare) {
  published = vfio_user::socket_address(path);
  if (!remove_if_abandoned(published)) {
    if (std::error_code ignored; !is_socket(std::filesystem::symlink_status(path, ignored)))
      throw InputError("{} exists and is not a socket", path);
    throw InputError("another server is listening at {}", path);
  }

  // A socket exists from bind() but refuses connections until listen(), so it gets its name afterwards.
  const std::string draft = std::filesystem::path(path).replace_filename(fmt::format(".{:x}", ::getpid()));
  const sockaddr_un address = vfio_user::socket_address(draft);
  start_janitor(address);
  FileDescriptor listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    throw InputError("cannot listen at {}: {}", path, errno_text());
  }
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
