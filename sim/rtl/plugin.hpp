#pragma once

// What a plug-in and the simulator know of each other. A plug-in links nothing of ipusim, and no SystemC.

#include <memory>
#include <string>

#include "sim/rtl/bench.hpp"
#include "sim/rtl/transactions.hpp"

namespace ipusim::rtl {

/// One instance of a Verilated top module. Different instances may run on different threads.
class Design {
 public:
  virtual ~Design() = default;

  [[nodiscard]] virtual std::span<const Pin> pins() const = 0;
  /// Null, or why the design has stopped for good: an assertion, `$stop`, `$finish` or a loop that does not settle.
  virtual const char* evaluate() = 0;

  /// An FST file.
  virtual void open_waves(const std::string& path) = 0;
  /// Times must rise.
  virtual void dump(uint64_t time) = 0;
  virtual void close_waves() = 0;
  /// In the format of verilator_coverage.
  virtual void write_coverage(const std::string& path) = 0;
};

template <typename Request>
using MakeTransactor = std::unique_ptr<Transactor<Request>> (*)(Bench&);

/// A design's own transactors. Where one is null, the design must have the pins of the shipped block.
struct Transactors {
  MakeTransactor<SyncRequest> sync = nullptr;
  MakeTransactor<ExchangeRequest> exchange = nullptr;
  MakeTransactor<AmpRequest> amp = nullptr;
  /// It is used from version 3. An earlier plug-in may end before it.
  MakeTransactor<VectorRequest> vector = nullptr;
};

/// For a class that derives from Transactor<Request>, and is constructed from a Bench&.
template <typename Class, typename Request>
std::unique_ptr<Transactor<Request>> make_transactor(Bench& bench) {
  return std::make_unique<Class>(bench);
}

/// The file that `ipusim_add_rtl_plugin` is given as TRANSACTOR defines this.
Transactors transactors();

/// What a plug-in's `extern "C" const Plugin* ipusim_rtl_plugin()` points to.
struct Plugin {
  /// Rises when requests gain a form. The layouts in this file, and in those that it includes, only grow at their ends.
  static constexpr uint32_t present_version = 3;

  /// The design knows the forms of request that this version has. Later forms are left to the model.
  uint32_t version = 1;
  const char* top = nullptr;
  std::unique_ptr<Design> (*make_design)() = nullptr;
  Transactors transactors;
};

}  // namespace ipusim::rtl
