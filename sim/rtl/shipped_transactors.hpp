#pragma once

// The transactors for the pins of the designs in designs/.

#include <memory>

#include "sim/rtl/bench.hpp"
#include "sim/rtl/transactions.hpp"

namespace ipusim::rtl {

std::unique_ptr<Transactor<SyncRequest>> make_sync_transactor(Bench& bench);
/// The most bytes that the exchange port's pins carry in a clock.
constexpr uint32_t exchange_beat_bytes = 16;
/// `version` is the plug-in's, which says what pins the design has.
std::unique_ptr<Transactor<ExchangeRequest>> make_exchange_transactor(Bench& bench, uint32_t version);
std::unique_ptr<Transactor<AmpRequest>> make_amp_transactor(Bench& bench, uint32_t version);
std::unique_ptr<Transactor<VectorRequest>> make_vector_transactor(Bench& bench);

}  // namespace ipusim::rtl
