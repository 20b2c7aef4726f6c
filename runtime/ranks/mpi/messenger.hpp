#pragma once

#include <memory>
#include <optional>
#include <string>

namespace ipusim {

/// All that needs MPI. It is in a plug-in, so that nothing else does. No call blocks, and any thread may make one.
class Messenger {
 public:
  virtual ~Messenger() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int ranks() const = 0;

  /// Tags are positive. A message has less than 2 GiB.
  virtual void send(int to, int tag, std::string bytes) = 0;
  virtual bool is_sending(int to, int tag) = 0;
  virtual std::optional<std::string> try_receive(int from, int tag) = 0;
  /// Whether that process, or this one, has begun to exit.
  virtual bool has_left(int rank) = 0;
};

}  // namespace ipusim

/// Starts MPI, unless the program has done so. Call it once; the result lasts as long as the process. It is null
/// if several threads may not call MPI.
extern "C" ipusim::Messenger* ipusim_messenger();
