#pragma once

// The transactors for the pins of the designs in designs/.

#include <memory>

#include "sim/rtl/bench.hpp"
#include "sim/rtl/transactions.hpp"

namespace ipusim::rtl {

std::unique_ptr<Transactor<SyncRequest>> make_sync_transactor(Bench& bench);
std::unique_ptr<Transactor<ExchangeRequest>> make_exchange_transactor(Bench& bench);
std::unique_ptr<Transactor<AmpRequest>> make_amp_transactor(Bench& bench);

}  // namespace ipusim::rtl
