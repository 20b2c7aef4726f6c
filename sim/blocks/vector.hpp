#pragma once

#include <cstddef>

#include "sim/blocks/block.hpp"
#include "spec/isa/vector.hpp"

namespace ipusim::blocks {

/// The arithmetic of one vector instruction. The time is its issue slots. The data is its results: one for each
/// element, for each row or for each column, as the form says.
///
/// Every word is an fp32 or an int32, as the operation's traits say. Strides and conversions are outside the block.
struct VectorRequest {
  static constexpr const char* block = "vector";

  isa::VectorOp op = isa::VectorOp::fmove;
  isa::VectorForm form = isa::VectorForm::map;
  uint32_t rows = 0, columns = 0;
  /// How much of `vector.bytes_per_issue` each element takes.
  uint32_t lane_bytes = 4;
  /// The operation has `vector.half_function_issues`, if it has a form for float16.
  bool halves = false;
  /// These are dense and row-major. A source that the operation or the form does not use is empty.
  std::vector<uint32_t> a, b, c;

  [[nodiscard]] size_t sources() const { return form == isa::VectorForm::map ? traits_of(op).sources : 1; }
  [[nodiscard]] size_t results() const {
    return size_t{form == isa::VectorForm::reduce_columns ? 1 : rows} *
           (form == isa::VectorForm::reduce_rows ? 1 : columns);
  }
};

template <>
class Transactor<VectorRequest> {
 public:
  virtual ~Transactor() = default;
  /// Whether the design does this request. The model does those that it does not.
  [[nodiscard]] virtual bool does(const VectorRequest& /*request*/) const { return true; }
  virtual Response transact(const VectorRequest& request) = 0;
};

}  // namespace ipusim::blocks
