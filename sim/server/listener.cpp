#include "sim/server/listener.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "spec/error.hpp"
#include "spec/vfio_user/channel.hpp"

namespace ipusim::sim {
namespace {

sockaddr_un published;

extern "C" void remove_socket_and_exit(int /*signal*/) {
  ::unlink(published.sun_path);
  ::_exit(0);
}

void remove_if_abandoned(const std::string& path, const sockaddr_un& address) {
  std::error_code ignored;
  const auto status = std::filesystem::symlink_status(path, ignored);
  if (!std::filesystem::exists(status)) return;
  if (!std::filesystem::is_socket(status)) throw InputError("{} exists and is not a socket", path);
  const FileDescriptor probe(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (::connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 ||
      errno != ECONNREFUSED) {
    throw InputError("another server is listening at {}", path);
  }
  ::unlink(path.c_str());
}

}  // namespace

FileDescriptor listen_at(const std::string& path) {
  published = vfio_user::socket_address(path);
  remove_if_abandoned(path, published);

  // A socket exists from bind() but refuses connections until listen(), so it gets its name afterwards.
  const std::string draft = std::filesystem::path(path).replace_filename(fmt::format(".{:x}", ::getpid()));
  const sockaddr_un address = vfio_user::socket_address(draft);
  FileDescriptor listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    throw InputError("cannot listen at {}: {}", path, errno_text());
  }
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, remove_socket_and_exit);
  const bool listening = ::chmod(draft.c_str(), S_IRUSR | S_IWUSR) == 0 && ::listen(listener.get(), SOMAXCONN) == 0 &&
                         ::link(draft.c_str(), path.c_str()) == 0;
  const std::string cause = errno_text();
  ::unlink(draft.c_str());
  if (!listening) throw InputError("cannot listen at {}: {}", path, cause);
  return listener;
}

}  // namespace ipusim::sim
