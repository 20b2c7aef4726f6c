#include "sim/server/server.hpp"

#include <sys/socket.h>

#include <chrono>

#include "support/process.hpp"
#include "support/sockets.hpp"

namespace ipusim::sim {

Server::Server(const sc_core::sc_module_name& name, const Machine& machine, Peers* peers)
    : sc_module(name),
      ipu_("ipu", machine, {}, peers),
      management_(ipu_,
                  {[this] { return session_ ? std::optional(owner_) : std::nullopt; }, [this] { end_session(); }}) {
  host_.bind(ipu_.target);
  ipu_.dma.bind(memory_);
  ipu_.interrupt.bind(interrupts_);
  memory_.register_b_transport(this, &Server::access_host_memory);
  interrupts_.register_b_transport(this, &Server::signal);
}

void Server::serve(FileDescriptor client) {
  begin_session(std::move(client));
  while (session_) turn();
}

void Server::share(const FileDescriptor& listener) {
  while (true) {
    waits_.add(listener.get(), [this, &listener] { accept(listener.get()); });
    for (auto caller = callers_.begin(); caller != callers_.end(); ++caller)
      waits_.add(caller->get(), [this, caller] { admit(caller); });
    turn();
  }
}

void Server::turn() {
  const auto may_run = [this] { return session_ && !management_.holds(); };
  management_.add_waits(waits_);
  if (session_) add_owner_waits();
  waits_.serve_one(!management_.has_work() && !(may_run() && pace_.has_work()));
  management_.update();
  // Looking at the sockets costs more than a small chip's step does.
  constexpr std::chrono::microseconds between_looks{20};
  const auto next_look = std::chrono::steady_clock::now() + between_looks;
  while (may_run() && pace_.has_work()) {
    pace_.step();
    management_.update();
    if (std::chrono::steady_clock::now() >= next_look) break;
  }
}

void Server::add_owner_waits() {
  waits_.add(owner_watch_.get(), [this] { end_session(); });
  if (management_.holds() || pace_.is_behind())
    return waits_.add(
        session_->socket(), [this] { end_session(); }, 0);
  waits_.add(session_->socket(), [this] {
    if (!session_->serve()) end_session();
  });
}

void Server::accept(int listener) {
  constexpr size_t max_callers = 256;
  if (callers_.size() == max_callers) callers_.pop_front();
  if (FileDescriptor caller = accept_connection(listener)) callers_.push_back(std::move(caller));
}

void Server::admit(std::list<FileDescriptor>::iterator caller) {
  FileDescriptor socket = std::move(*caller);
  callers_.erase(caller);
  vfio_user::Header header{};
  if (::recv(socket.get(), &header, sizeof(header), MSG_PEEK | MSG_DONTWAIT) <= 0) return;
  // An owner that has only just left may not have had its turn yet.
  std::array ends = {pollfd{session_ ? session_->socket() : -1}, pollfd{owner_watch_.get(), POLLIN}};
  if (::poll(ends.data(), ends.size(), 0) > 0) end_session();
  if (session_) {
    // Closing a socket with a message unread would reset it, and lose the answer.
    std::string unread;
    receive_text(socket.get(), unread);
    vfio_user::Channel(std::move(socket))
        .send({header.id, header.command, 0, vfio_user::flag_reply | vfio_user::flag_error, EBUSY});
    return;
  }
  if (std::exchange(used_, true)) ipu_.power_cycle();
  begin_session(std::move(socket));
}

void Server::begin_session(FileDescriptor client) {
  owner_ = peer_of(client.get()).pid;
  owner_watch_ = watch_process(owner_);
  const auto reach = [this](pci::Region region, uint64_t offset, std::span<std::byte> data, bool write) {
    return access(region, offset, data, write);
  };
  pace_.set_free();
  session_.emplace(std::move(client),
                   Session::Function{reach, [this] { ipu_.reset(); }, [this](bool enable) { enable_msix(enable); },
                                     [this] { return ipu_.has_abandoned_transaction(); },
                                     [this](uint64_t offset, uint64_t value) { return pace_.ask(offset, value); }});
}

void Server::end_session() {
  if (!session_) return;
  session_.reset();
  owner_watch_ = {};
  ipu_.faults().clear_transients();
  ipu_.rtl().finish();
  management_.note_owner_left();
}

bool Server::access(pci::Region region, uint64_t offset, std::span<std::byte> data, bool write) {
  return transact(*host_[0], write ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND, pci::address_of(region, offset),
                  data);
}

/// What Linux does for a client of VFIO, which may not write the table itself.
void Server::enable_msix(bool enable) {
  uint16_t control = enable ? pci::msix_enable : 0;
  uint32_t masked = enable ? 0 : 1;
  access(pci::Region::config, pci::msix_control_offset, storage_of(control), true);
  uint16_t command = 0;
  access(pci::Region::config, pci::command_offset, storage_of(command), false);
  auto decoding = static_cast<uint16_t>(command | pci::command_memory);
  access(pci::Region::config, pci::command_offset, storage_of(decoding), true);
  access(pci::Region::msix, pci::vector_control_offset, storage_of(masked), true);
  access(pci::Region::config, pci::command_offset, storage_of(command), true);
}

void Server::access_host_memory(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  respond(payload, [&](uint64_t address, std::span<std::byte> data, bool write) {
    return session_ && session_->access_memory(address, data, write);
  });
}

void Server::signal(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  if (session_) session_->interrupt();
  payload.set_response_status(tlm::TLM_OK_RESPONSE);
}

}  // namespace ipusim::sim
