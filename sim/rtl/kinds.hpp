#pragma once

#include "sim/rtl/plugin.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::rtl {

/// All that differs between the three blocks. Each has its definitions in a file of its name.
template <typename Request>
struct Kind {
  static const RtlSetup::Block& setup(const RtlSetup& all);
  static const Plugin& shipped();
  /// The plug-in's own, or else the one for the shipped design's pins.
  static std::unique_ptr<Transactor<Request>> transactor(const Plugin& plugin, Bench& bench);
  /// The machine must outlive it.
  static std::unique_ptr<Transactor<Request>> model(const Machine& machine);

  /// Why the simulator could not go on with this response, or nothing.
  static std::string flaw(const Request& request, const Response& response, const Machine& machine);

  // For reports.
  static std::string describe(const Request& request);
  static std::string name_of_time();
  static std::string name_of_word(const Request& request, size_t index);
  static std::string show_word(const Request& request, size_t index, uint32_t word);
};

std::unique_ptr<Transactor<SyncRequest>> make_sync_transactor(Bench& bench);
std::unique_ptr<Transactor<ExchangeRequest>> make_exchange_transactor(Bench& bench);
std::unique_ptr<Transactor<AmpRequest>> make_amp_transactor(Bench& bench);

}  // namespace ipusim::rtl
