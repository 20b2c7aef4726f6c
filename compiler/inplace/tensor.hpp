#pragma once

#include <memory>

#include "compiler/graph/graph.hpp"

namespace ipusim::ir {

class Graph;

/// The line of the user's that made an operation. As a default argument, it is that of the call.
struct Where {
  Where(std::string path = __builtin_FILE(), int number = __builtin_LINE())  // NOLINT(google-explicit-constructor)
      : file(std::move(path)), line(number) {}

  std::string file;
  int line;
};

/// A handle to elements that in-place operations may change. Copies of it, and aliases, see those changes. Each
/// operation reads what was there when it was added.
class Tensor {
 public:
  /// How an alias shows another tensor, and puts a new value back into that.
  struct Lens {
    std::function<compiler::Tensor(compiler::Tensor whole)> view;
    std::function<compiler::Tensor(compiler::Tensor whole, compiler::Tensor part)> replace;
  };

  Tensor() = default;
  Tensor(Graph& graph, std::string name, compiler::Tensor value, bool constant = false);
  Tensor(Graph& graph, compiler::Variable variable);
  Tensor(const Tensor& whole, std::string name, Lens lens);

  explicit operator bool() const { return state_ != nullptr; }
  /// Whether they are handles to the same tensor.
  friend bool operator==(const Tensor&, const Tensor&) = default;

  /// All throw InputError for a default-constructed tensor.
  [[nodiscard]] Graph& graph() const { return *state().graph; }
  [[nodiscard]] const std::string& name() const { return state().name; }
  [[nodiscard]] const TensorType& type() const { return state().type; }
  [[nodiscard]] DataType dtype() const { return type().type; }
  /// As `dtype`, but int64 for an int32 tensor that stands for one.
  [[nodiscard]] DataType meant_dtype() const;
  [[nodiscard]] const Shape& shape() const { return type().shape; }

  /// What it holds at this point of the program, for the functions of compiler/graph/.
  [[nodiscard]] compiler::Tensor value() const;
  /// Throws InputError for a constant, or a value of another type.
  void set(compiler::Tensor value) const;

 private:
  struct State {
    Graph* graph;
    std::string name;
    TensorType type;
    /// A variable has none until it is first used.
    compiler::Tensor value;
    bool constant = false;
    std::optional<compiler::Variable> variable;
    /// For an alias: what it shows, and the value of that from which its own was taken.
    std::shared_ptr<State> whole;
    Lens lens;
    compiler::Tensor seen;
  };

  [[nodiscard]] State& state() const;
  static compiler::Tensor current(State& state);

  std::shared_ptr<State> state_;
};

using Tensors = std::vector<Tensor>;

}  // namespace ipusim::ir
