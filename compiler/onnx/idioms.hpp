#pragma once

// Exporters write some functions out as several operators. In float16 those would be slow, or overflow on the way, so
// the importer recognises them and uses the function itself. The operators before the last are then left unused.

#include <unordered_map>

#include "compiler/onnx/rules.hpp"

namespace ipusim::compiler {

/// Remembers which operator made each tensor, for the operators that idioms consist of.
class Idioms {
 public:
  struct Origin {
    std::string_view op;
    Tensors inputs;
    /// For a softmax: whether it is along the last axis alone.
    bool last_axis = false;
  };

  /// An operator that merely passes a tensor on does not replace its origin.
  void note(Tensor result, const Origin& origin) { origins_.try_emplace(result.id(), origin); }
  /// Null unless the operator `op` made `x`.
  [[nodiscard]] const Origin* made_by(Tensor x, std::string_view op) const {
    const auto found = origins_.find(x.id());
    return found != origins_.end() && found->second.op == op ? &found->second : nullptr;
  }

 private:
  std::unordered_map<NodeId, Origin> origins_;
};

/// The same rule, which also takes its part in recognising idioms.
Rule with_idioms(const Rule& rule);

}  // namespace ipusim::compiler
