#include "compiler/ops/control_flow.hpp"

#include <array>

#include "compiler/graph/strides.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/math.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// Values that cross the edge of a scope do so in temporary variables.
class Carried {
 public:
  Carried(Graph& graph, const Tensors& first) : graph_(graph) {
    for (const Tensor& value : first) variables_.push_back(graph.temporary(value.type()));
    write(first);
  }

  [[nodiscard]] Tensors read() const {
    Tensors values;
    for (const Variable& variable : variables_) values.push_back(graph_.read(variable));
    return values;
  }

  void write(const Tensors& values) const {
    if (values.size() != variables_.size()) {
      throw InputError("a loop or branch gives {} values where {} are expected", values.size(), variables_.size());
    }
    for (size_t i = 0; i < values.size(); ++i) graph_.assign(variables_[i], values[i]);
  }

 private:
  Graph& graph_;
  std::vector<Variable> variables_;
};

std::array<Tensor, 1> scalar_input(Tensor value, DataType type, std::string_view what) {
  if (value.dtype() != type || value.elements() != 1) {
    throw InputError("{} must be one {}, not {}", what, name_of(type), to_string(value.type()));
  }
  return {reshape(value, {})};
}

int32_t checked_count(int64_t count) {
  if (count < 0 || count > std::numeric_limits<int32_t>::max()) throw InputError("a loop cannot run {} times", count);
  return static_cast<int32_t>(count);
}

using ScanBody = std::function<Scanned(Tensor, const Tensors&)>;

Scanned written_out(Graph& graph, int64_t length, const Tensors& initial, const ScanBody& body) {
  Scanned result{initial};
  std::vector<Tensors> rows;
  for (int64_t step = 0; step < length; ++step) {
    const Scanned pass = body(graph.filled({DataType::int32, {}}, static_cast<double>(step)), result.state);
    result.state = pass.state;
    rows.resize(pass.outputs.size());
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(unsqueeze(pass.outputs[i], {0}));
  }
  for (const Tensors& parts : rows) result.outputs.push_back(concat(parts, 0));
  return result;
}

Tensors run_repeat(Graph& graph, const Begin& begin, std::span<const Tensor> count, const Tensors& initial,
                   const LoopBody& body) {
  const Carried carried(graph, initial);
  graph.scope(begin, count, [&] { carried.write(body(carried.read())); });
  return carried.read();
}

}  // namespace

Tensors repeat(Graph& graph, int64_t count, const Tensors& initial, const LoopBody& body) {
  return run_repeat(graph, {{}, Begin::Kind::repeat, checked_count(count)}, {}, initial, body);
}

Tensors repeat(Tensor count, const Tensors& initial, const LoopBody& body) {
  return run_repeat(count.graph(), {{}, Begin::Kind::repeat}, scalar_input(count, DataType::int32, "a loop's count"),
                    initial, body);
}

Tensors while_loop(Graph& graph, const Tensors& initial, const std::function<Tensor(const Tensors&)>& condition,
                   const LoopBody& body) {
  const Carried carried(graph, initial);
  graph.scope({{}, Begin::Kind::loop}, {}, [&] {
    const Tensors values = carried.read();
    graph.add(ExitUnless{}, scalar_input(condition(values), DataType::boolean, "a loop's condition"),
              Graph::no_value());
    carried.write(body(values));
  });
  return carried.read();
}

Tensors conditional(Tensor condition, const std::function<Tensors()>& if_true,
                    const std::function<Tensors()>& if_false) {
  Graph& graph = condition.graph();
  const auto test = scalar_input(condition, DataType::boolean, "a branch's condition");
  const std::array opposite = {logical_not(test[0])};
  std::optional<Carried> results;
  graph.scope({{}, Begin::Kind::branch}, test, [&] { results.emplace(graph, if_true()); });
  graph.scope({{}, Begin::Kind::branch}, opposite, [&] { results->write(if_false()); });
  return results->read();
}

void pipeline(Graph& graph, int64_t count, const std::function<void()>& body) {
  graph.scope({{}, Begin::Kind::repeat, checked_count(count), 0, true}, {}, body);
}

Scanned scan(Graph& graph, int64_t length, const Tensors& initial, const ScanBody& body) {
  constexpr int64_t longest_written_out = 16;
  if (length < 1) throw InputError("a scan cannot have {} steps", length);
  if (length <= longest_written_out) return written_out(graph, length, initial, body);

  std::vector<Variable> stacks;
  Tensors carried = initial;
  carried.push_back(graph.filled({DataType::int32, {}}, 0));
  Scanned result{repeat(graph, length, carried, [&](Tensors state) {
    const Tensor step = state.back();
    state.pop_back();
    Scanned pass = body(step, state);
    for (const Tensor& row : pass.outputs) {
      // It starts with anything, and every row is replaced.
      stacks.push_back(graph.temporary({row.dtype(), joined({{length}, row.shape()})}));
      graph.assign(stacks.back(), scatter(graph.read(stacks.back()), step, row));
    }
    pass.state.push_back(step + 1);
    return pass.state;
  })};
  result.state.pop_back();
  for (const Variable& stack : stacks) result.outputs.push_back(graph.read(stack));
  return result;
}

}  // namespace ipusim::compiler
