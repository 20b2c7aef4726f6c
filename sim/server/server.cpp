#include "sim/server/server.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <chrono>

namespace ipusim::sim {
namespace {

/// Answers a newcomer's first message with an error, without letting a silent one hold up the owner for long.
void turn_away(int listener) {
  vfio_user::Channel channel{FileDescriptor(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC))};
  const timeval patience{0, 100'000};
  ::setsockopt(channel.socket(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  if (const auto message = channel.receive()) {
    channel.send(
        {message->header.id, message->header.command, 0, vfio_user::flag_reply | vfio_user::flag_error, EBUSY});
  }
}

}  // namespace

Server::Server(const sc_core::sc_module_name& name, const Machine& machine) : sc_module(name), ipu_("ipu", machine) {
  host_.bind(ipu_.target);
  ipu_.dma.bind(memory_);
  ipu_.interrupt.bind(interrupts_);
  memory_.register_b_transport(this, &Server::access_host_memory);
  interrupts_.register_b_transport(this, &Server::signal);
}

void Server::serve(FileDescriptor client, int listener) {
  const auto access = [this](pci::Region region, uint64_t offset, std::span<std::byte> data, bool write) {
    return transact(*host_[0], write ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND, pci::address_of(region, offset),
                    data);
  };
  session_.emplace(std::move(client), Session::Function{access, [this] { ipu_.reset(); }});
  std::array sockets = {pollfd{session_->socket(), POLLIN}, pollfd{listener, POLLIN}};
  while (true) {
    const bool busy = session_->has_backlog() || sc_core::sc_pending_activity();
    if ((busy ? ::poll(sockets.data(), sockets.size(), 0) : vfio_user::poll_eagerly(sockets, -1)) < 0) continue;
    if (session_->has_backlog() || sockets[0].revents != 0) {
      if (!session_->serve()) break;
    } else if (sockets[1].revents != 0) {
      turn_away(listener);
    }
    // Looking at the socket costs more than a small chip's step does.
    constexpr std::chrono::microseconds between_looks{20};
    const auto next_look = std::chrono::steady_clock::now() + between_looks;
    while (advance_simulation() && std::chrono::steady_clock::now() < next_look) {
    }
  }
  session_.reset();
}

void Server::access_host_memory(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  respond(payload, [&](uint64_t address, std::span<std::byte> data, bool write) {
    return session_->access_memory(address, data, write);
  });
}

void Server::signal(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  session_->interrupt();
  payload.set_response_status(tlm::TLM_OK_RESPONSE);
}

}  // namespace ipusim::sim
