#pragma once

// How the operands of a product get from the formats in which they are stored to one that the matrix unit multiplies.

#include <array>

#include "compiler/tile/matrix_nest.hpp"
#include "compiler/tile/vector_nest.hpp"

namespace ipusim::compiler {

/// How one of the two operands of a product is stored.
struct StoredFormat {
  /// The zero points or the scales.
  struct Parameter {
    DataType type;
    /// Its shape, with extent 1 along the axes on which it repeats an element.
    Shape shape;
    bool repeats;
    /// The value, if it is a literal. It is then no operand of the task.
    std::optional<float> literal;
  };

  DataType type = DataType::float32;
  /// The operand stands for its stored values times 2 to this power.
  int32_t exponent = 0;
  /// Only weights have one. Its axis is the last but one.
  Coding coding;
  boost::container::small_vector<Parameter, 2> parameters;

  /// The box of the codes (part 0) or of a parameter that serves a box of the operand.
  [[nodiscard]] Shape part_box(size_t part, Shape box) const;
  /// The bytes of all the parameters for a box of the operand.
  [[nodiscard]] int64_t parameter_bytes(const Shape& box) const;
};

/// What the matrix unit does with operands that are stored so.
struct UnitChoice {
  isa::MatrixForm form;
  MatrixScaling scaling;
  /// For the input and for the weights: the type that a tile first converts its box to, if it must.
  std::array<std::optional<DataType>, 2> conversions;
};

/// Of the machine's forms that can give the product, the one that needs the fewest conversions, and then the quickest.
/// If `transposed`, the unit holds the input. Throws Error if there is none.
UnitChoice choose_form(const Machine& machine, const std::array<StoredFormat, 2>& stored, DataType sums,
                       const Shape& kernel, int64_t channels, bool transposed);

/// Converts a box of an operand on its tile. The stored parts and the result are dense, with their axes in `order`.
class OperandConversion {
 public:
  OperandConversion(const Machine& machine, const StoredFormat& stored, DataType type, const Shape& box,
                    const Shape& order);

  [[nodiscard]] double cycles() const;
  [[nodiscard]] int64_t result_bytes() const { return result_bytes_; }
  [[nodiscard]] int64_t scratch_bytes() const;
  /// `places` has the codes, the parameters that are no literals, and the result.
  void add_vertices(TileId tile, std::span<const Place> places, Place scratch, std::vector<Vertex>& vertices) const;

 private:
  struct Piece {
    VectorNest nest;
    /// Where it starts in each array, in bytes.
    Shape offsets;
  };

  std::vector<Piece> pieces_;
  int64_t result_bytes_;
};

}  // namespace ipusim::compiler
