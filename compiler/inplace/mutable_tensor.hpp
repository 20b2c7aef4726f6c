#pragma once

/// @file
/// The tensors of a MutableGraph, which in-place operations and aliases can change.

#include <memory>

#include "compiler/graph/graph.hpp"

namespace ipusim::inplace {

class MutableGraph;

/// The line of the user's source that made an operation. As a default argument, it records the line of the call.
struct Where {
  Where(std::string path = __builtin_FILE(), int number = __builtin_LINE())  // NOLINT(google-explicit-constructor)
      : file(std::move(path)), line(number) {}

  std::string file;
  int line;
};

/// A handle to elements that in-place operations may change. Copies of it, and aliases, see those changes. Each
/// operation reads what was there when it was added.
class MutableTensor {
 public:
  /// How an alias selects its elements from the tensor that it aliases, and how it writes new ones back.
  struct Lens {
    std::function<compiler::Tensor(compiler::Tensor whole)> view;
    std::function<compiler::Tensor(compiler::Tensor whole, compiler::Tensor part)> replace;
  };

  MutableTensor() = default;
  MutableTensor(MutableGraph& graph, std::string name, compiler::Tensor value, bool constant = false);
  MutableTensor(MutableGraph& graph, compiler::Variable variable);
  /// Makes an alias of the part of `whole` that `lens` selects.
  MutableTensor(const MutableTensor& whole, std::string name, Lens lens);

  explicit operator bool() const { return state_ != nullptr; }
  /// Whether they are handles to the same tensor.
  friend bool operator==(const MutableTensor&, const MutableTensor&) = default;

  /// Returns the tensor's graph. Like the other accessors, it throws InputError for a default-constructed tensor.
  [[nodiscard]] MutableGraph& graph() const { return *state().graph; }
  [[nodiscard]] const std::string& name() const { return state().name; }
  [[nodiscard]] const TensorType& type() const { return state().type; }
  [[nodiscard]] DataType dtype() const { return type().type; }
  /// As `dtype`, but int64 for an int32 tensor that stands for one.
  [[nodiscard]] DataType meant_dtype() const;
  [[nodiscard]] const Shape& shape() const { return type().shape; }

  /// Returns the tensor's value at this point of the program, for the functions of compiler/ops/.
  [[nodiscard]] compiler::Tensor value() const;
  /// Replaces the tensor's value from this point of the program on. Throws InputError for a constant, or a value of
  /// another type.
  void set(compiler::Tensor value) const;

 private:
  struct State {
    MutableGraph* graph;
    std::string name;
    TensorType type;
    /// The current value. A variable has none until it is first used.
    compiler::Tensor value;
    bool constant = false;
    std::optional<compiler::Variable> variable;
    /// For an alias: the tensor that it aliases, how, and the value which that tensor had when `value` was taken.
    std::shared_ptr<State> whole;
    Lens lens;
    compiler::Tensor seen;
    /// For a variable: the number of the program in which `value` was read or assigned.
    size_t program = 0;
  };

  [[nodiscard]] State& state() const;
  static compiler::Tensor current(State& state);

  std::shared_ptr<State> state_;
};

using MutableTensors = std::vector<MutableTensor>;

}  // namespace ipusim::inplace
