#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "compiler/tile/command_writer.hpp"
#include "compiler/tile/tile_program.hpp"

namespace ipusim::compiler {

/// Lets each call of a function have its own weights, without copying them. The function is followed by a table of
/// the words in it that hold their addresses, and each call rewrites those words with `rebase` commands. The words
/// that name remote buffers are rewritten in the same way.
class WeightPointers {
 public:
  WeightPointers(const TileProgram& program, std::span<CommandWriter> writers, TileAddress image,
                 std::function<uint32_t(BufferId)> address);

  /// Whether some call reads another buffer in this one's place. Several threads may ask at once.
  [[nodiscard]] bool is_replaced(BufferId buffer) const { return replaced_[buffer]; }
  /// The word at this position of the buffer's tile holds an address within such a buffer.
  void note(BufferId buffer, uint32_t position);
  /// The word at this position of the tile holds the number of a remote buffer.
  void note_remote(uint32_t buffer, TileId tile, uint32_t position);

  /// These come before and after the commands of each control step.
  void before(const Control& control);
  void after(const Control& control);

 private:
  struct Pointer {
    /// The index among a call's weights and then its remote buffers.
    uint32_t weight;
    uint32_t position;
  };

  struct Function {
    const Control* first_call = nullptr;
    /// The table's values are those of the last call. The weights of all calls but the first lie alike, so that one
    /// command usually serves all the pointers of a tile.
    const Control* last_call = nullptr;
    /// The index among a call's weights of each buffer that is replaced.
    std::unordered_map<BufferId, uint32_t> weights;
    /// The same for remote buffers, whose indices follow the weights'.
    std::unordered_map<uint32_t, uint32_t> remote_buffers;
    /// By tile: the pointers, and the position of their table.
    std::vector<std::vector<Pointer>> pointers;
    std::vector<uint32_t> tables;
  };

  /// The function whose commands are being written, if its calls differ.
  [[nodiscard]] Function* open_function() const;
  /// What a call gives: the address of a weight, or the number of a remote buffer.
  [[nodiscard]] uint32_t value_in(const Control& call, const Pointer& pointer) const;
  void write_tables(Function& function);

  const TileProgram& program_;
  std::span<CommandWriter> writers_;
  TileAddress image_;
  std::function<uint32_t(BufferId)> address_;
  std::vector<bool> replaced_;
  /// Those whose calls have different weights, by number.
  std::map<int32_t, Function> functions_;
  /// For each open scope, such a function or null. One never lies within another.
  std::vector<Function*> scopes_;
};

}  // namespace ipusim::compiler
