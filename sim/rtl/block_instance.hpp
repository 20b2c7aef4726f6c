#pragma once

#include "sim/rtl/instance.hpp"
#include "sim/rtl/recording.hpp"

namespace ipusim::rtl {

/// One of the three blocks as RTL, in its model's place or beside it.
template <typename Request>
class BlockInstance final : public Instance, public Block<Request> {
 public:
  /// Its mode, design and recording are those of the machine's setup. Throws InputError.
  BlockInstance(const Machine& machine, const Site& site, const BenchOptions& options);

  Response transact(const Request& request, Cycles cycle) override;
  /// Throws sim::Trap unless the RTL agrees with `expected`.
  void compare(const Request& request, Cycles cycle, const Response& expected);

  void finish() override;

 private:
  void connect(Bench& bench) override;
  [[nodiscard]] std::string difference(const Request& request, const Response& found, const Response& expected) const;
  [[nodiscard]] Response checked_answer(const Request& request);

  std::unique_ptr<Transactor<Request>> model_;
  std::unique_ptr<Transactor<Request>> pins_;
  std::optional<Recorder> recorder_;
  /// Of a sync's program.
  uint32_t active_tiles_ = 0;
};

}  // namespace ipusim::rtl
