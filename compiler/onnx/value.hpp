#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "compiler/graph/graph.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {

/// What a name in a model stands for: a tensor, a sequence whose length is known when compiling, or nothing, as for an
/// input that is left out or an empty optional.
class Value {
 public:
  Value() = default;
  Value(Tensor tensor) : tensor_(tensor) {}  // NOLINT(google-explicit-constructor)
  static Value sequence_of(Tensors items) {
    Value value;
    value.sequence_ = std::make_shared<const Tensors>(std::move(items));
    return value;
  }

  explicit operator bool() const { return tensor_ || sequence_; }

  [[nodiscard]] Tensor tensor() const {
    if (!tensor_) throw InputError("a tensor is needed, not {}", sequence_ ? "a sequence" : "an empty value");
    return tensor_;
  }
  [[nodiscard]] const Tensors& sequence() const {
    if (!sequence_) throw InputError("a sequence is needed, not {}", tensor_ ? "a tensor" : "an empty value");
    return *sequence_;
  }
  [[nodiscard]] bool is_sequence() const { return sequence_ != nullptr; }

 private:
  Tensor tensor_;
  std::shared_ptr<const Tensors> sequence_;
};

using Values = std::vector<Value>;

inline Values values_of(const Tensors& tensors) { return {tensors.begin(), tensors.end()}; }

inline Tensors tensors_of(std::span<const Value> values) {
  Tensors tensors;
  for (const Value& value : values) tensors.push_back(value.tensor());
  return tensors;
}

}  // namespace ipusim::compiler
