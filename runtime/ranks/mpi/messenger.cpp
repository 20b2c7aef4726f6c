#include "runtime/ranks/mpi/messenger.hpp"

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <mutex>

namespace ipusim {
namespace {

/// False if it had been started for fewer threads.
bool start_mpi() {
  int started = 0;
  int level = 0;
  MPI_Initialized(&started);
  if (started == 0) {
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
    static const pid_t owner = ::getpid();
    std::atexit([] {
      int ended = 0;
      MPI_Finalized(&ended);
      if (ended == 0 && ::getpid() == owner) MPI_Finalize();
    });
  }
  MPI_Query_thread(&level);
  return level == MPI_THREAD_MULTIPLE;
}

class MpiMessenger : public Messenger {
 public:
  MpiMessenger() {
    MPI_Comm_dup(MPI_COMM_WORLD, &world_);
    MPI_Comm_rank(world_, &rank_);
    MPI_Comm_size(world_, &ranks_);
    // Whoever calls MPI_Finalize, it first deletes the attributes of MPI_COMM_SELF.
    int key = 0;
    const auto at_the_end = [](MPI_Comm, int, void* self, void*) { return static_cast<MpiMessenger*>(self)->leave(); };
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_the_end, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, this);
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int ranks() const override { return ranks_; }

  void send(int to, int tag, std::string bytes) override {
    const std::lock_guard lock(mutex_);
    if (leaving_) return;
    Sending& one = sending_.emplace_back(Sending{to, tag, std::move(bytes)});
    MPI_Isend(one.bytes.data(), static_cast<int>(one.bytes.size()), MPI_BYTE, to, tag, world_, &one.request);
  }

  bool is_sending(int to, int tag) override {
    const std::lock_guard lock(mutex_);
    if (leaving_) return false;
    sending_.remove_if([](Sending& one) {
      int done = 0;
      MPI_Test(&one.request, &done, MPI_STATUS_IGNORE);
      return done != 0;
    });
    return std::ranges::any_of(sending_, [&](const Sending& one) { return one.to == to && one.tag == tag; });
  }

  std::optional<std::string> try_receive(int from, int tag) override {
    const std::lock_guard lock(mutex_);
    int waits = 0;
    MPI_Status status;
    if (!leaving_) MPI_Iprobe(from, tag, world_, &waits, &status);
    if (waits == 0) return std::nullopt;
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    std::string bytes(size, '\0');
    MPI_Recv(bytes.data(), size, MPI_BYTE, from, tag, world_, MPI_STATUS_IGNORE);
    return bytes;
  }

  bool has_left(int rank) override {
    const std::lock_guard lock(mutex_);
    int has = 1;
    if (!leaving_) MPI_Iprobe(rank, farewell, world_, &has, MPI_STATUS_IGNORE);
    return has != 0;
  }

 private:
  static constexpr int farewell = 0;

  struct Sending {
    int to, tag;
    std::string bytes;
    MPI_Request request;
  };

  /// Otherwise a rank that waits for this one would wait for ever, as this one would in MPI_Finalize.
  int leave() {
    for (int other = 0; other < ranks_; ++other) send(other, farewell, "");
    const std::lock_guard lock(mutex_);
    leaving_ = true;
    for (Sending& one : sending_) MPI_Request_free(&one.request);
    return MPI_SUCCESS;
  }

  MPI_Comm world_{};
  int rank_ = 0;
  int ranks_ = 0;
  std::mutex mutex_;
  std::list<Sending> sending_;
  bool leaving_ = false;
};

}  // namespace
}  // namespace ipusim

ipusim::Messenger* ipusim_messenger() { return ipusim::start_mpi() ? new ipusim::MpiMessenger : nullptr; }
