#include "runtime/ranks/link_relay.hpp"

#include <sys/socket.h>

#include <tuple>

#include "support/error.hpp"
#include "support/sockets.hpp"

namespace ipusim {

LinkRelay::LinkRelay(Job& job) : job_(job), channel_(job.new_channel()) {
  std::tie(socket_, device_end_) = socket_pair("the device's links");
  thread_ = std::make_unique<std::jthread>([this](const std::stop_token& stop) { relay(stop); });
}

LinkRelay::~LinkRelay() {
  if (owner_.is_this_one()) {
    ::shutdown(socket_.get(), SHUT_RDWR);
  } else {
    // A forked copy has no such thread, and shares the original's socket.
    [[maybe_unused]] const std::jthread* const abandoned = thread_.release();
  }
}

void LinkRelay::relay(const std::stop_token& stop) {
  try {
    while (auto parts = read_parts(socket_.get(), job_.ranks())) {
      ++exchanges_;
      for (uint32_t rank = 0; rank < job_.ranks(); ++rank)
        bytes_ += rank == job_.rank() ? 0 : std::ssize((*parts)[rank]);
      if (!write_parts(socket_.get(), job_.exchange(channel_, std::move(*parts), stop))) break;
    }
  } catch (const UnrecoverableError&) {
    // The device finds its socket closed, and reports that.
  }
  job_.close(channel_);
  ::shutdown(socket_.get(), SHUT_RDWR);
}

}  // namespace ipusim
