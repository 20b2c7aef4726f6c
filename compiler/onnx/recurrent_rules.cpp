// RNN, GRU and LSTM. The inputs of all steps are projected in one product, and `scan` does the recurrence in float32.

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>

#include "compiler/onnx/rules.hpp"
#include "compiler/ops/activations.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/products.hpp"

namespace ipusim::compiler {
namespace {

struct Activation {
  std::string_view name;
  Tensor (*function)(Tensor x, double alpha, double beta);
  /// The parameters' defaults. One is empty if the function does not take it.
  std::optional<double> alpha, beta;

  Tensor operator()(Tensor x) const { return function(x, alpha.value_or(0), beta.value_or(0)); }
};

constexpr Activation activations[] = {
    {"Affine", [](Tensor x, double a, double b) { return multiply_add(x, a, b); }, 1, 0},
    {"Elu", [](Tensor x, double a, double) { return select(less(x, 0), a * (exponential(minimum(x, 0)) - 1), x); }, 1},
    {"HardSigmoid", [](Tensor x, double a, double b) { return clamped_line(x, a, b); }, 0.2, 0.5},
    {"LeakyRelu", [](Tensor x, double a, double) { return leaky_relu(x, a, Definition::onnx); }, 0.01},
    {"Relu", [](Tensor x, double, double) { return relu(x); }},
    {"ScaledTanh", [](Tensor x, double a, double b) { return a * hyperbolic_tangent(b * x); }, 1, 1},
    {"Sigmoid", [](Tensor x, double, double) { return sigmoid(x); }},
    {"Softplus", [](Tensor x, double, double) { return softplus(x); }},
    {"Softsign", [](Tensor x, double, double) { return x / (1 + absolute(x)); }},
    {"Tanh", [](Tensor x, double, double) { return hyperbolic_tangent(x); }},
    {"ThresholdedRelu", [](Tensor x, double a, double) { return select(less(a, x), x, 0); }, 1},
};

/// One direction of a layer.
struct Direction {
  const Call& call;
  int64_t index;
  int64_t hidden;
  /// [hidden, gates * hidden], and what is added to products with it.
  Tensor recurrence, bias;
  std::span<const Activation> functions;

  [[nodiscard]] Tensor gates(Tensor all, int64_t first, int64_t count = 1) const {
    return slice(all, -1, first * hidden, (first + count) * hidden);
  }
  [[nodiscard]] Tensor recur(Tensor state, int64_t first, int64_t count) const {
    return matmul(state, gates(recurrence, first, count)) + gates(bias, first, count);
  }
  [[nodiscard]] Tensor activate(size_t function, Tensor x) const {
    return functions[function](call.has("clip") ? clamp(x, -call.real("clip"), call.real("clip")) : x);
  }
};

struct Cell {
  int64_t gates;
  size_t states;
  std::vector<std::string_view> activations;
  /// From the projected input and the states to the next states, of which the first is the output.
  Tensors (*step)(const Direction&, Tensor, const Tensors&);
};

Tensors simple_step(const Direction& d, Tensor x, const Tensors& state) {
  return {d.activate(0, x + d.recur(state[0], 0, 1))};
}

/// The gates are update, reset and candidate.
Tensors gru_step(const Direction& d, Tensor x, const Tensors& state) {
  const bool resets_last = d.call.flag("linear_before_reset");
  const Tensor products = d.recur(state[0], 0, resets_last ? 3 : 2);
  const Tensor update = d.activate(0, d.gates(x, 0) + d.gates(products, 0));
  const Tensor reset = d.activate(0, d.gates(x, 1) + d.gates(products, 1));
  const Tensor memory = resets_last ? reset * d.gates(products, 2) : d.recur(reset * state[0], 2, 1);
  const Tensor candidate = d.activate(1, d.gates(x, 2) + memory);
  return {multiply_add(update, state[0] - candidate, candidate)};
}

/// The gates are input, output, forget and candidate.
Tensors lstm_step(const Direction& d, Tensor x, const Tensors& state) {
  constexpr size_t peepholes = 7;
  const Tensor sums = x + d.recur(state[0], 0, 4);
  const auto gate = [&](int64_t which, Tensor cell) {
    if (!d.call.has(peepholes)) return d.activate(0, d.gates(sums, which));
    const Tensor weights = reshape(item_of(d.call.floats(peepholes), 0, d.index), {3 * d.hidden});
    return d.activate(0, multiply_add(d.gates(weights, which), cell, d.gates(sums, which)));
  };
  const Tensor input = gate(0, state[1]);
  const Tensor forget = d.call.flag("input_forget") ? 1 - input : gate(2, state[1]);
  const Tensor cell = multiply_add(forget, state[1], input * d.activate(1, d.gates(sums, 3)));
  const Tensor output = gate(1, cell);
  return {output * d.functions[2](cell), cell};
}

std::vector<Activation> activations_of(const Call& call, const Cell& cell, int64_t directions) {
  const size_t needed = cell.activations.size() * directions;
  std::vector<std::string_view> names = call.texts("activations");
  for (size_t i = 0; !call.has("activations") && i < needed; ++i)
    names.push_back(cell.activations[i % cell.activations.size()]);
  if (names.size() < needed) throw InputError("there must be {} activations", needed);
  std::vector<double> alphas = call.reals("activation_alpha");
  std::vector<double> betas = call.reals("activation_beta");
  const auto consume = [](std::optional<double>& parameter, std::vector<double>& given) {
    if (!parameter || given.empty()) return;
    parameter = given.front();
    given.erase(given.begin());
  };
  std::vector<Activation> chosen;
  for (size_t i = 0; i < needed; ++i) {
    const auto* found =
        std::ranges::find_if(activations, [&](const Activation& row) { return boost::iequals(row.name, names[i]); });
    if (found == std::end(activations)) throw InputError("the activation '{}' is not supported", names[i]);
    consume(chosen.emplace_back(*found).alpha, alphas);
    consume(chosen.back().beta, betas);
  }
  return chosen;
}

Tensors layer(const Call& call, const Cell& cell) {
  enum Input : size_t { data, weights, recurrence, biases, lengths, first_state };
  Graph& graph = call.graph();
  call.ignore({"output_sequence"});
  const bool batch_first = call.flag("layout");
  const auto swapped = [&](Tensor x) { return batch_first ? move_axis(x, 0, 1) : x; };
  const Tensor x = swapped(cast(call.of_rank(data, 3), DataType::float32));
  const int64_t steps = x.shape()[0];
  const int64_t batch = x.shape()[1];
  const int64_t hidden = call.of_rank(recurrence, 3).shape()[2];
  const int64_t width = cell.gates * hidden;
  const std::string_view way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  if (call.integer("hidden_size", hidden) != hidden) throw InputError("hidden_size is not that of the weights");
  if (steps == 0) throw InputError("the sequence is empty");
  const auto input = [&](size_t index, const Shape& shape) {
    if (index > recurrence && !call.has(index)) return graph.filled({DataType::float32, shape}, 0);
    if (call[index].shape() != shape)
      throw InputError("input {} is {}, but must be {}", index, to_string(call[index].shape()), to_string(shape));
    return call.floats(index);
  };
  const std::vector<Activation> functions = activations_of(call, cell, directions);
  const Shape state_shape = batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};

  // The outputs, and then each last state, by direction.
  std::vector<Tensors> parts(1 + cell.states);
  for (int64_t i = 0; i < directions; ++i) {
    const bool backwards = i == 1 || way == "reverse";
    const auto turned = [&](Tensor all) { return backwards ? flipped(all, 0) : all; };
    const auto own = [&](Tensor all) { return item_of(all, 0, i); };
    const Tensor bias = own(input(biases, {directions, 2 * width}));
    const Direction direction{call,
                              i,
                              hidden,
                              move_axis(own(input(recurrence, {directions, width, hidden})), 0, 1),
                              slice(bias, 0, width, 2 * width),
                              std::span(functions).subspan(i * cell.activations.size())};
    const Tensor projected =
        matmul(x, move_axis(own(input(weights, {directions, width, x.shape()[2]})), 0, 1)) + slice(bias, 0, 0, width);
    Tensors initial;
    for (size_t s = 0; s < cell.states; ++s) initial.push_back(own(swapped(input(first_state + s, state_shape))));
    const Scanned all = scan(graph, steps, initial, [&](Tensor step, const Tensors& state) {
      const Tensor time = backwards ? static_cast<double>(steps - 1) - step : step;
      Tensors next = cell.step(direction, gather(projected, time), state);
      if (!call.has(lengths)) return Scanned{next, {next[0]}};
      const Tensor is_live = less(time, reshape(call[lengths], {batch, 1}));
      const Tensor output = select(is_live, next[0], 0);
      for (size_t s = 0; s < cell.states; ++s) next[s] = select(is_live, next[s], state[s]);
      return Scanned{next, {output}};
    });
    parts[0].push_back(turned(all.outputs[0]));
    for (size_t s = 0; s < cell.states; ++s) parts[1 + s].push_back(all.state[s]);
  }
  Tensors results = {batch_first ? move_axis(stacked(parts[0], 1), 2, 0) : stacked(parts[0], 1)};
  for (size_t s = 0; s < cell.states; ++s) results.push_back(swapped(stacked(parts[1 + s], 0)));
  for (Tensor& result : results) result = cast(result, call[data].dtype());
  return results;
}

}  // namespace

std::vector<Rule> recurrent_rules() {
  using C = const Call&;
  return {
      {"GRU",
       [](C c) {
         return layer(c, {3, 1, {"Sigmoid", "Tanh"}, gru_step});
       }},
      {"LSTM",
       [](C c) {
         return layer(c, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step});
       }},
      {"RNN",
       [](C c) {
         return layer(c, {1, 1, {"Tanh"}, simple_step});
       }},
  };
}

}  // namespace ipusim::compiler
