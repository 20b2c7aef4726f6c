#pragma once

#include <any>
#include <memory>
#include <optional>

#include "sim/blocks/block.hpp"
#include "sim/blocks/memory.hpp"
#include "sim/blocks/processor.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::blocks {

/// Makes a block's model as a transactor, against which a replacement is checked. The machine must outlive it.
template <typename Request>
using MakeModel = std::unique_ptr<Transactor<Request>> (*)(const Machine& machine);

/// Supplies what the machine puts in the place of blocks' models. The models ask it as they are built, and know nothing
/// of what they get. It owns the results. A function gives null where the machine asks for no replacement, and throws
/// InputError if one cannot be loaded or does not fit.
class Replacements {
 public:
  virtual ~Replacements() = default;

  /// `tile` is empty for a block of which a chip has one.
  template <typename Request>
  Block<Request>* block(ChipId chip, std::optional<TileId> tile, MakeModel<Request> model) {
    const std::any found = make_block(Request::block, chip, tile, model);
    return found.has_value() ? std::any_cast<Block<Request>*>(found) : nullptr;
  }
  virtual Processor* processor(TilePlace place) = 0;
  virtual Peripheral* peripheral(TilePlace place) = 0;
  virtual MappedDevice* streaming_memory(ChipId chip) = 0;

  /// The tiles of a chip that may have replacements, in ascending order.
  [[nodiscard]] virtual std::vector<TileId> tiles_of(ChipId chip) const = 0;

 private:
  /// For the block's type of request, `model` holds a MakeModel, and the result holds a pointer to a Block or nothing.
  virtual std::any make_block(std::string_view name, ChipId chip, std::optional<TileId> tile,
                              const std::any& model) = 0;
};

}  // namespace ipusim::blocks
