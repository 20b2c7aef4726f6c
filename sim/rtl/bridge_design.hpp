#pragma once

#include "sim/rtl/plugin.hpp"
#include "spec/bridge_protocol.hpp"

namespace ipusim::rtl {

/// A design that runs in another simulator, which serves its pins at a socket.
class BridgeDesign final : public Design {
 public:
  /// Connects, and learns the pins. If that fails, `evaluate` says why.
  BridgeDesign(std::string path, int seconds);

  /// It has the design's name and version, and no transactors.
  [[nodiscard]] Plugin plugin() const { return {.version = version_, .top = top_.c_str()}; }
  /// Returns an output that has X or Z bits and matters now, or null. Those that matter are a channel's valid and
  /// ready, and its other pins while its valid is high.
  [[nodiscard]] const bridge::Port* unknown_output();

  [[nodiscard]] std::span<const Pin> pins() const override { return pins_; }
  const char* evaluate() override;

  // Waveforms and coverage are the other simulator's to write.
  void open_waves(const std::string& /*path*/) override {}
  void dump(uint64_t /*time*/) override {}
  void close_waves() override {}
  void write_coverage(const std::string& /*path*/) override {}

 private:
  template <typename Action>
  void guarded(Action action);
  std::string receive();
  void read_greeting();

  std::string path_;
  std::optional<bridge::Connection> connection_;
  std::string top_;
  uint32_t version_ = 1;
  bridge::Ports ports_;
  std::vector<Pin> pins_;
  bool has_stepped_ = false;
  std::string stopped_;
};

}  // namespace ipusim::rtl
