#pragma once

// Says which inputs of ONNX's operators are multiplied as matrices, or are tables to look rows up in.

#include "compiler/onnx/call.hpp"

namespace ipusim::compiler {

struct ProductOperand {
  enum class Kind : uint8_t {
    factor,   ///< It is one of the two factors of a product.
    weights,  ///< It multiplies a value that is not an input of the node, such as a recurrent layer's state.
    table,    ///< Its rows are looked up.
  };

  size_t input;
  /// The axes that the product sums over, with that of the channels first. For a table, they are those of a row.
  Shape summed;
  Kind kind = Kind::factor;
};

/// Leaves out the inputs that are missing or hold no floats, and those whose rank the operator's rule will refuse.
std::vector<ProductOperand> product_operands(std::string_view name, const Call& call);

}  // namespace ipusim::compiler
