#pragma once

#include <map>
#include <memory>
#include <optional>

#include "sim/blocks/transactions.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::rtl {

class AxiInstance;
class Instance;

/// All the RTL of a device. The functions that make an instance give null where the machine asks for none, and throw
/// InputError if a design cannot be loaded or does not fit.
class Instances {
 public:
  explicit Instances(const Machine& machine);
  Instances(const Instances&) = delete;
  Instances& operator=(const Instances&) = delete;
  ~Instances();

  Block<SyncRequest>* make_sync(ChipId chip);
  Block<ExchangeRequest>* make_exchange(TilePlace place);
  Block<AmpRequest>* make_amp(TilePlace place);
  AxiInstance* make_peripheral(TilePlace place);
  AxiInstance* make_streaming_memory(ChipId chip);

  /// Those of a chip's tiles that have the per-tile blocks, ascending.
  [[nodiscard]] std::vector<TileId> tiles_of(ChipId chip) const;

  /// By block.
  [[nodiscard]] std::map<std::string, RtlCounts> counts() const;
  /// For the value of a fault with the cause `rtl_error`.
  [[nodiscard]] std::string error(uint64_t value) const;

  /// Completes the waves and the recordings. Throws InputError.
  void finish();
  /// As at power-on.
  void forget();

 private:
  template <typename Class, typename... Arguments>
  Class* make(const std::string& block, ChipId chip, std::optional<TileId> tile, const Arguments&... arguments);
  template <typename Request>
  Block<Request>* make_block(ChipId chip, std::optional<TileId> tile);

  const Machine& machine_;
  std::vector<std::unique_ptr<Instance>> all_;
};

}  // namespace ipusim::rtl
