#pragma once

/// @file
/// The interface between the simulator and an RTL plug-in, a shared library that holds a Verilated design. A plug-in
/// links nothing of ipusim, and no SystemC.

#include <memory>
#include <string>

#include "sim/rtl/bench.hpp"
#include "sim/rtl/transactions.hpp"

namespace ipusim::rtl {

/// One instance of a Verilated top module. Different instances may run on different threads.
class Design {
 public:
  virtual ~Design() = default;

  /// Returns the ports of the top module.
  [[nodiscard]] virtual std::span<const Pin> pins() const = 0;
  /// Evaluates the design with its present inputs. Returns null, or why the design has stopped for good: an assertion,
  /// `$stop`, `$finish` or a loop that does not settle.
  virtual const char* evaluate() = 0;

  /// Starts to record waveforms in an FST file.
  virtual void open_waves(const std::string& path) = 0;
  /// Records the signals' present values in the waveforms. The time must rise from call to call.
  virtual void dump(uint64_t time) = 0;
  virtual void close_waves() = 0;
  /// Writes the coverage counts, in the format of verilator_coverage.
  virtual void write_coverage(const std::string& path) = 0;
};

/// A factory for a transactor, which drives a design's pins to carry out requests of one kind.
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

/// A MakeTransactor for a class that derives from `Transactor<Request>`, and is constructed from a `Bench&`.
template <typename Class, typename Request>
std::unique_ptr<Transactor<Request>> make_transactor(Bench& bench) {
  return std::make_unique<Class>(bench);
}

/// Returns the design's own transactors. Define it in the file that `ipusim_add_rtl_plugin` is given as TRANSACTOR.
Transactors transactors();

/// What a plug-in's `extern "C" const Plugin* ipusim_rtl_plugin()` points to.
struct Plugin {
  /// Rises when requests gain a form. The layouts in this file, and in those that it includes, only grow at their ends.
  static constexpr uint32_t present_version = 3;

  /// The design knows the forms of request that this version has. Later forms are left to the model.
  uint32_t version = 1;
  /// The name of the top module.
  const char* top = nullptr;
  std::unique_ptr<Design> (*make_design)() = nullptr;
  Transactors transactors;
};

}  // namespace ipusim::rtl
