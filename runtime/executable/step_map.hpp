#pragma once

#include <string>
#include <vector>

#include "runtime/tensor/tensor.hpp"

namespace ipusim {

/// One step of a chip's tile program. The amounts are for one execution.
struct StepInfo {
  enum class Kind : uint32_t { compute, exchange, host, link, control };

  Kind kind;
  uint32_t chip;
  uint32_t label;
  /// The tiles that have a vertex or a list in it.
  uint32_t commands;
  int64_t flops;
  /// Received from tiles of the same chip, and sent to other chips.
  int64_t exchange_bytes;
  int64_t link_bytes;
};

/// The state of a step's first vertex, or its list, in a tile's image.
struct CommandMark {
  uint32_t word;
  /// Among its chip's.
  uint32_t step;
  uint32_t received_bytes;
};

/// The bytes of a tile's live buffers, from this step on.
struct MemoryLevel {
  uint32_t step;
  uint32_t bytes;
};

/// Where an operation comes from in the user's model. Any member may be empty.
struct Origin {
  /// What a profile calls the operation, if that is not its label.
  std::string name;
  /// The path of its PyTorch module, or its ONNX scope.
  std::string module;
  /// The front end's operator, such as "MatMul" or "addmm".
  std::string operator_name;
  /// The kind of work that the tiles do for it, such as "matmul" or "reduction".
  std::string kind;

  friend bool operator==(const Origin&, const Origin&) = default;
};

/// Ties a trace back to the operations. It is empty in an executable of format version 1.
struct StepMap {
  /// StepInfos, by chip and then in order.
  Blob steps;
  /// For each image: CommandMarks by word, and MemoryLevels by step.
  std::vector<Blob> marks;
  std::vector<Blob> memory;
  /// Of each tile, besides its image and its buffers.
  uint32_t firmware_bytes = 0;
  /// By label. The last labels may have none, and those of the first release's executables all have none.
  std::vector<Origin> origins;
};

}  // namespace ipusim
