#include "runtime/ranks/job.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "runtime/installation/installation.hpp"
#include "runtime/ranks/mpi/messenger.hpp"
#include "support/error.hpp"
#include "support/owning_process.hpp"

namespace ipusim {
namespace {

std::string_view variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

Messenger* load_messenger() {
  // The symbols are global because MPI's own plug-ins look for them.
  void* library = ::dlopen(installation::mpi_library().c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = library != nullptr ? ::dlsym(library, "ipusim_messenger") : nullptr;
  if (entry == nullptr) {
    throw InputError(
        "running under mpirun needs Open MPI, and an ipusim built with it ({}); with IPUSIM_MPI=0 each process runs "
        "alone",
        ::dlerror());
  }
  // This process's children must not take themselves for ranks.
  ::setenv("IPUSIM_MPI", "0", 1);
  Messenger* messenger = reinterpret_cast<decltype(&ipusim_messenger)>(entry)();
  if (messenger == nullptr) throw InputError("MPI must be started with MPI_THREAD_MULTIPLE");
  return messenger;
}

/// Polls `done`, sleeping longer the longer it has waited. MPI's own waiting spins, which would take a core from the
/// device.
template <typename Done>
void await(Messenger& messenger, uint32_t rank, const std::stop_token& stop, Done done) {
  using namespace std::chrono_literals;
  for (const auto began = std::chrono::steady_clock::now(); !done();) {
    const auto waited = std::chrono::steady_clock::now() - began;
    if (waited < 100us) {
      std::this_thread::yield();
      continue;
    }
    if (stop.stop_requested()) throw UnrecoverableError("this rank has stopped waiting for rank {}", rank);
    if (messenger.has_left(static_cast<int>(rank))) {
      if (done()) return;
      throw UnrecoverableError("rank {} has left the job", rank);
    }
    std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 8, 2ms));
  }
}

}  // namespace

Job* Job::launched() {
  static const OwningProcess rank;
  if (!rank.is_this_one()) return nullptr;
  static Job* const job = variable("OMPI_COMM_WORLD_SIZE", "1") == "1" || variable("IPUSIM_MPI", "1") == "0"
                              ? nullptr
                              : new Job(*load_messenger());
  return job;
}

uint32_t Job::rank() const { return messenger_.rank(); }
uint32_t Job::ranks() const { return messenger_.ranks(); }

// A message ends in a byte that says whether more of it follows. An empty one closes the channel.

void Job::send(int channel, uint32_t to, std::string bytes) {
  constexpr size_t most = 1 << 30;
  size_t done = 0;
  for (; bytes.size() - done > most; done += most)
    messenger_.send(static_cast<int>(to), channel, bytes.substr(done, most) + '+');
  messenger_.send(static_cast<int>(to), channel, std::move(bytes.erase(0, done) += '.'));
}

std::string Job::receive(int channel, uint32_t from, const std::stop_token& stop) {
  std::string whole;
  for (bool more = true; more; whole.pop_back()) {
    std::optional<std::string> piece;
    await(messenger_, from, stop,
          [&] { return (piece = messenger_.try_receive(static_cast<int>(from), channel)).has_value(); });
    if (piece->empty()) throw UnrecoverableError("rank {} has left the job", from);
    more = piece->back() == '+';
    whole = whole.empty() ? std::move(*piece) : std::move(whole) + *piece;
  }
  return whole;
}

void Job::flush(int channel, uint32_t to, const std::stop_token& stop) {
  await(messenger_, to, stop, [&] { return !messenger_.is_sending(static_cast<int>(to), channel); });
}

void Job::close(int channel) {
  for (uint32_t other = 0; other < ranks(); ++other) {
    if (other != rank()) messenger_.send(static_cast<int>(other), channel, "");
  }
}

Parts Job::exchange(int channel, Parts parts, const std::stop_token& stop) {
  const auto each_other = [&](auto action) {
    for (uint32_t step = 1; step < ranks(); ++step) action((rank() + step) % ranks());
  };
  each_other([&](uint32_t other) { send(channel, other, std::move(parts[other])); });
  each_other([&](uint32_t other) { parts[other] = receive(channel, other, stop); });
  each_other([&](uint32_t other) { flush(channel, other, stop); });
  return parts;
}

Parts Job::gather(std::string bytes) {
  Parts parts(ranks());
  parts[0] = std::move(bytes);
  parts = exchange(own_channel, std::move(parts));
  return rank() == 0 ? parts : Parts();
}

void Job::check_same(std::string_view what, const std::string& bytes) {
  const Parts all = exchange(own_channel, Parts(ranks(), bytes));
  const auto other = std::ranges::find_if(all, [&](const std::string& part) { return part != all[0]; });
  if (other != all.end()) throw InputError("rank {} has another {} than rank 0", other - all.begin(), what);
}

std::string Job::broadcast(const std::string& bytes) {
  return std::move(exchange(own_channel, Parts(ranks(), rank() == 0 ? bytes : ""))[0]);
}

}  // namespace ipusim
