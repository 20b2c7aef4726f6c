#pragma once

/// @file
/// The requests and responses of the blocks that RTL can replace, under the names that plug-ins use.

#include "sim/blocks/exchange_port.hpp"
#include "sim/blocks/matrix.hpp"
#include "sim/blocks/sync.hpp"
#include "sim/blocks/vector.hpp"

namespace ipusim::rtl {

using Response = blocks::Response;
using SyncRequest = blocks::SyncRequest;
using ExchangeRequest = blocks::ExchangeRequest;
using AmpRequest = blocks::AmpRequest;
using VectorRequest = blocks::VectorRequest;
using blocks::Block;
using blocks::Transactor;

}  // namespace ipusim::rtl
