#pragma once

#include <memory>

#include "sim/blocks/exchange_port.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::sim {

/// What an exchange port does with one descriptor, and how long that takes, as a transactor.
std::unique_ptr<blocks::Transactor<blocks::ExchangeRequest>> make_exchange_port_model(const Machine& machine);

}  // namespace ipusim::sim
