// If, Loop and Scan. They run on the device where every shape allows it, and are otherwise settled while compiling.

#include <algorithm>
#include <limits>

#include "compiler/onnx/rules.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/math.hpp"

namespace ipusim::compiler {
namespace {

/// Runs `action`. If it fails, and not for want of an input's data, gives the reason.
std::optional<std::string> failure_of(const std::function<void()>& action) {
  try {
    action();
    return std::nullopt;
  } catch (const InputNeeded&) {
    throw;
  } catch (const InputError& error) {
    return error.what();
  }
}

Values branch(const Call& call) {
  const Subgraph if_true = call.subgraph("then_branch");
  const Subgraph if_false = call.subgraph("else_branch");
  const auto chosen = [&] { return (call.known_scalar(0).integer(0) != 0 ? if_true : if_false).run({}); };
  if (call[0].node().known) return chosen();
  Tensors results;
  const auto failure = failure_of([&] {
    results = conditional(
        call[0], [&] { return tensors_of(if_true.run({})); }, [&] { return tensors_of(if_false.run({})); });
  });
  if (!failure) return values_of(results);
  at_place(fmt::format("it cannot branch on the device ({})", *failure), [&] { (void)call.known_scalar(0); });
  return chosen();
}

class Loop {
 public:
  explicit Loop(const Call& call)
      : call_(call),
        body_(call.subgraph("body")),
        yes_(call.graph().filled({DataType::boolean, {}}, 1)),
        count_(call.has(0) ? reshape(call[0], {}) : call.graph().filled({DataType::int32, {}}, endless)),
        goes_on_(call.has(1) ? reshape(call[1], {}) : yes_) {
    if (!call.has(0) && !call.has(1)) throw InputError("without a trip count or a condition it would never end");
    for (size_t i = 2; i < call.input_count(); ++i) state_.push_back(call.value(i));
    if (body_.outputs <= state_.size()) throw InputError("the body must give a condition and each carried value");
    rows_.resize(body_.outputs - 1 - state_.size());
  }

  Values run() {
    std::optional<std::string> failure;
    for (; !is_settled() || !has_ended(); ++step_) {
      if (!failure && suits_device()) {
        failure = failure_of([&] { rows_.empty() ? finish_as_while_loop() : run_as_scan(); });
        if (!failure) return state_;
      }
      const std::string why = failure ? fmt::format("it cannot loop on the device ({})", *failure)
                                      : "its number of passes decides the shape of an output";
      if (at_place(why, [&] { return has_ended(); })) break;
      const bool takes_every_pass = !call_.has(1) || body_.forwards_condition;
      if (step_ == most_unrolled || (takes_every_pass && count() > most_unrolled))
        throw InputError("{}, and at most {} passes are unrolled", why, most_unrolled);
      const Pass next = pass(step_number(), state_);
      goes_on_ = next.goes_on;
      state_ = next.state;
      for (size_t i = 0; i < rows_.size(); ++i) rows_[i].push_back(next.outputs[i]);
    }
    // Without any pass, the body still says what shape a row would have.
    const Tensors samples = step_ == 0 && !rows_.empty() ? pass(step_number(), state_).outputs : Tensors();
    for (size_t i = 0; i < rows_.size(); ++i)
      state_.emplace_back(step_ == 0 ? slice(stacked({samples[i]}, 0), 0, 0, 0) : stacked(rows_[i], 0));
    return state_;
  }

 private:
  static constexpr int64_t endless = std::numeric_limits<int32_t>::max();
  static constexpr int64_t always_unrolled = 16;
  static constexpr int64_t most_unrolled = 4096;

  struct Pass {
    Tensor goes_on;
    Values state;
    Tensors outputs;
  };

  [[nodiscard]] Tensor step_number() const {
    return call_.graph().filled({DataType::int32, {}}, static_cast<double>(step_));
  }
  [[nodiscard]] int64_t count() const { return std::clamp<int64_t>(call_.known(count_).integer(0), 0, endless); }
  [[nodiscard]] bool is_settled() const { return count_.node().known && (step_ >= count() || goes_on_.node().known); }
  [[nodiscard]] bool has_ended() const { return step_ >= count() || call_.known(goes_on_).integer(0) == 0; }
  [[nodiscard]] bool suits_device() const {
    if (rows_.empty()) return !is_settled() || count() > always_unrolled;
    return step_ == 0 && is_settled() && count() > always_unrolled && count() < endless;
  }

  [[nodiscard]] Pass pass(Tensor step, const Values& state) const {
    Values inputs = {cast(step, DataType::int64), yes_};
    inputs.insert(inputs.end(), state.begin(), state.end());
    const Values results = body_.run(inputs);
    const auto outputs = results.begin() + 1 + std::ssize(state);
    return {call_.has(1) ? reshape(results[0].tensor(), {}) : yes_, Values(results.begin() + 1, outputs),
            tensors_of({outputs, results.end()})};
  }

  void finish_as_while_loop() {
    const Tensor limit =
        count_.node().known ? call_.graph().filled({DataType::int32, {}}, static_cast<double>(count())) : count_;
    const auto carried = [](Tensor step, Tensor goes_on, const Values& state) {
      Tensors all = tensors_of(state);
      all.insert(all.begin(), {step, goes_on});
      return all;
    };
    const auto state_in = [](const Tensors& all) { return Values(all.begin() + 2, all.end()); };
    state_ = state_in(while_loop(
        call_.graph(), carried(step_number(), goes_on_, state_),
        [&](const Tensors& all) { return logical_and(less(all[0], limit), all[1]); },
        [&](const Tensors& all) {
          const Pass next = pass(all[0], state_in(all));
          return carried(all[0] + 1, next.goes_on, next.state);
        }));
  }

  void run_as_scan() {
    const Scanned all = scan(call_.graph(), count(), tensors_of(state_), [&](Tensor step, const Tensors& state) {
      const Pass next = pass(step, values_of(state));
      if (!next.goes_on.node().known || call_.known(next.goes_on).integer(0) == 0)
        throw InputError("it has scan outputs and may end early");
      return Scanned{tensors_of(next.state), next.outputs};
    });
    state_ = values_of(all.state);
    state_.insert(state_.end(), all.outputs.begin(), all.outputs.end());
  }

  const Call& call_;
  Subgraph body_;
  Tensor yes_, count_, goes_on_;
  int64_t step_ = 0;
  Values state_;
  /// For each scan output, what the unrolled passes gave.
  std::vector<Tensors> rows_;
};

/// Takes the states and then the scanned tensors, and gives the last states and then the stacked outputs.
Tensors scan_over(const Call& call, const Tensors& inputs) {
  const Subgraph body = call.subgraph("body");
  const int64_t scanned = call.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs) || body.outputs + scanned < inputs.size())
    throw InputError("num_scan_inputs does not fit the inputs and the body's outputs");
  const int64_t states = std::ssize(inputs) - scanned;
  const auto each = [&](std::string_view name, size_t count) {
    Shape list = call.list(name, Shape(count, 0));
    if (list.size() != count) throw InputError("'{}' must be {} numbers", name, count);
    return list;
  };
  const Shape input_axes = each("scan_input_axes", scanned);
  const Shape input_turns = each(call.opset() < 9 ? "directions" : "scan_input_directions", scanned);
  const Shape output_axes = each("scan_output_axes", body.outputs - states);
  const Shape output_turns = each("scan_output_directions", body.outputs - states);
  const auto turned = [](Tensor x, int64_t backwards) { return backwards != 0 ? flipped(x, 0) : x; };

  Tensors sources;
  for (int64_t i = 0; i < scanned; ++i) {
    sources.push_back(turned(move_axis(inputs[states + i], input_axes[i], 0), input_turns[i]));
    if (sources[i].shape()[0] != sources[0].shape()[0]) throw InputError("the scanned inputs differ in length");
  }
  const int64_t length = sources[0].shape()[0];
  const auto pass = [&](Tensor step, const Tensors& state) {
    Values arguments = values_of(state);
    for (const Tensor& source : sources) {
      arguments.emplace_back(length > 0 ? gather(source, step)
                                        : call.graph().filled({source.dtype(), part_of(source.shape(), 1)}, 0));
    }
    const Tensors results = tensors_of(body.run(arguments));
    return Scanned{{results.begin(), results.begin() + states}, {results.begin() + states, results.end()}};
  };
  const Tensors initial(inputs.begin(), inputs.begin() + states);
  // An empty scan makes one pass for the shapes of its outputs, and uses none of it.
  const Scanned all = scan(call.graph(), std::max<int64_t>(length, 1), initial, pass);
  Tensors results = length > 0 ? all.state : initial;
  for (size_t i = 0; i < all.outputs.size(); ++i)
    results.push_back(move_axis(turned(slice(all.outputs[i], 0, 0, length), output_turns[i]), 0, output_axes[i]));
  return results;
}

/// Opset 8 has a batch axis before all others, and the sequences' lengths as a first input.
Tensors batched_scan(const Call& call) {
  constexpr int64_t largest_batch = 4096;
  if (call.has(0)) throw InputError("sequence_lens is not supported");
  const int64_t batch = extent_of(call[1], 0);
  if (batch < 1 || batch > largest_batch) throw InputError("the batch must be from 1 to {}", largest_batch);
  std::vector<Tensors> rows;
  for (int64_t item = 0; item < batch; ++item) {
    Tensors inputs;
    for (size_t i = 1; i < call.input_count(); ++i) inputs.push_back(item_of(call[i], 0, item));
    const Tensors results = scan_over(call, inputs);
    rows.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) rows[i].push_back(results[i]);
  }
  Tensors results;
  for (const Tensors& parts : rows) results.push_back(stacked(parts, 0));
  return results;
}

}  // namespace

std::vector<Rule> control_rules() {
  using C = const Call&;
  return {
      {"If", branch},
      {"Loop", [](C c) { return Loop(c).run(); }},
      {"Scan", [](C c) { return c.opset() < 9 ? batched_scan(c) : scan_over(c, c.inputs()); }},
  };
}

}  // namespace ipusim::compiler
