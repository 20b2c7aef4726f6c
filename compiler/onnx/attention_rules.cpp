#include <algorithm>
#include <cmath>

#include "compiler/onnx/layer_parts.hpp"
#include "compiler/onnx/rules.hpp"
#include "compiler/ops/activations.hpp"
#include "compiler/ops/attention.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/products.hpp"

namespace ipusim::compiler {
namespace {

/// An input that has its heads either on an axis of their own, or packed as an attribute says.
Tensor by_head(const Call& call, size_t input, std::string_view heads) {
  call.ignore({heads});
  return call[input].rank() == 4 ? call[input] : split_heads(call[input], call.integer(heads));
}

/// The optional inputs of Attention.
enum AttentionInput : size_t { mask = 3, past_key, past_value, lengths };

/// What hides keys from queries. Each broadcasts to [batch, heads, queries, keys], and may be missing.
struct Masks {
  /// Floats to add to the scores.
  Tensor added;
  /// True where a query may look.
  Tensor allowed;
};

Masks masks_of(const Call& call, const Shape& shape) {
  Graph& graph = call.graph();
  Masks masks;
  const auto allow = [&](Tensor where) { masks.allowed = masks.allowed ? logical_and(masks.allowed, where) : where; };
  if (call.has(mask)) {
    const bool is_bool = call[mask].dtype() == DataType::boolean;
    Tensor given = is_bool || is_float(call[mask].dtype()) ? call[mask] : cast(call[mask], DataType::float32);
    if (given.rank() > 0 && extent_of(given, -1) < shape[3] && (call.opset() > 23 || extent_of(given, -1) > 1))
      given = pad(given, -1, 0, shape[3] - extent_of(given, -1),
                  graph.filled({given.dtype(), {}}, is_bool ? 0 : -HUGE_VAL));
    (is_bool ? masks.allowed : masks.added) = broadcast_to(given, shape);
  }
  const Tensor key = positions(graph, shape, 3);
  Tensor query = positions(graph, shape, 2);
  if (call.has(lengths)) allow(less(key, reshape(call[lengths], {shape[0], 1, 1, 1})));
  if (call.has(past_key)) {
    query = query + static_cast<double>(extent_of(call[past_key], 2));
  } else if (call.has(lengths)) {
    query = query + reshape(call[lengths], {shape[0], 1, 1, 1}) - static_cast<double>(shape[2]);
  }
  if (call.flag("is_causal")) allow(less_equal(key, query));
  const auto window = [&](std::string_view name, Tensor from, Tensor to) {
    const int64_t size = std::min(call.integer(name, -1), shape[2] + shape[3]);
    if (size >= 0) allow(less_equal(to, from + static_cast<double>(size)));
  };
  window("left_window_size", key, query);
  window("right_window_size", query, key);
  return masks;
}

/// True for the keys that no query sees, as [batch, heads, keys, 1].
Tensor hidden_keys(const Masks& masks, const Shape& shape) {
  Tensor seen = masks.added ? not_equal(masks.added, -HUGE_VAL) : masks.allowed;
  if (masks.added && masks.allowed) seen = logical_and(seen, masks.allowed);
  return move_axis(logical_not(reduce(broadcast_to(seen, shape), ScalarOp::max, {2})), 2, 3);
}

Tensors attention(const Call& call) {
  call.ignore({"softmax_precision"});
  const Tensor query = by_head(call, 0, "q_num_heads");
  const auto with_past = [&](size_t input, size_t past) {
    const Tensor fresh = by_head(call, input, "kv_num_heads");
    return call.has(past) ? concat({call[past], fresh}, 2) : fresh;
  };
  const Tensor keys = with_past(1, past_key);
  const Tensor values = with_past(2, past_value);
  const int64_t heads = query.shape()[1];
  const double scale = call.real("scale", 1 / std::sqrt(static_cast<double>(query.shape()[3])));
  const double cap = call.real("softcap", 0);
  const Tensor raw = attention_scores(query, repeat_heads(keys, heads), scale);
  const Tensor capped = cap > 0 ? cap * apply(ScalarOp::tanh, {raw / cap}) : raw;
  const Masks masks = masks_of(call, raw.shape());
  Tensor scores = masks.added ? rounded_step(widened(capped) + widened(masks.added), raw.dtype()) : capped;
  if (masks.allowed) scores = select(masks.allowed, scores, -HUGE_VAL);
  const Tensor weights = softmax_as(scores, {3}, values.dtype(), MaskedRows::zero);
  // Values are repeated last, which is only a view, unless the mask differs between the heads that share them.
  const bool by_query_head = call.has(mask) && call[mask].rank() > 2 && extent_of(call[mask], -3) > 1;
  Tensor seen = by_query_head ? repeat_heads(values, heads) : values;
  // Padding, and the unused part of a cache, may hold anything, and a weight of zero would not hide a NaN there.
  if (call.has(mask) || call.has(lengths))
    seen = select(slice(hidden_keys(masks, raw.shape()), 1, 0, seen.shape()[1]), 0, seen);
  const Tensor result = cast(matmul(weights, repeat_heads(seen, heads)), query.dtype());
  const Tensors stages = {raw, capped, scores, weights};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) throw InputError("qk_matmul_output_mode must be from 0 to 3");
  return {call[0].rank() == 4 ? result : join_heads(result), keys, values, cast(stages[stage], query.dtype())};
}

Tensor rotary_embedding(const Call& call) {
  const Tensor x = by_head(call, 0, "num_heads");
  const int64_t given = call.integer("rotary_embedding_dim", 0);
  const int64_t size = given == 0 ? x.shape()[3] : given;
  if (size < 0 || size > x.shape()[3] || size % 2 != 0)
    throw InputError("cannot rotate {} of a head's {} elements in pairs", size, x.shape()[3]);
  const auto table = [&](size_t input) {
    return call.has(3) ? gather(call.floats(input), call.of_rank(3, 2)) : call.floats(input);
  };
  const Tensor result = rotated_pairs(x, table(1), table(2), size / 2, call.flag("interleaved"));
  return call[0].rank() == 4 ? result : join_heads(result);
}

/// Each head's state is a matrix of [key size, value size], which every token decays and adds to.
Tensors linear_attention(const Call& call) {
  enum Input : size_t { query, key, value, past, decay, rate };
  call.ignore({"chunk_size"});
  const std::string_view rule = call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  if (call.has(decay) != rule.starts_with("gated") || call.has(rate) != rule.ends_with("delta"))
    throw InputError("the rule '{}' does not fit which of decay and beta are given", rule);
  const int64_t key_heads = call.integer("kv_num_heads");
  const int64_t heads = call.integer("v_num_heads", 0) == 0 ? key_heads : call.integer("v_num_heads");
  const Tensor values = split_heads(call.floats(value), heads);
  const Tensor keys = repeat_heads(split_heads(call.floats(key), key_heads), heads);
  const Tensor own_queries = split_heads(call.floats(query), call.integer("q_num_heads"));
  const Tensor queries = repeat_heads(own_queries, std::max(heads, own_queries.shape()[1]));
  const int64_t steps = values.shape()[2];
  if (keys.shape()[2] != steps || queries.shape()[2] != steps) throw InputError("the sequences differ in length");
  const Shape shape = {values.shape()[0], heads, keys.shape()[3], values.shape()[3]};
  const Tensor first =
      call.has(past) ? reshape(call.floats(past), shape) : call.graph().filled({DataType::float32, shape}, 0);
  const Tensor decays = call.has(decay) ? exponential(split_heads(call.floats(decay), heads)) : Tensor();
  const Tensor rates = call.has(rate) ? split_heads(call.floats(rate), extent_of(call[rate], -1)) : Tensor();

  const auto token = [&](Tensor step, const Tensors& state) {
    const auto column = [&](Tensor all) { return unsqueeze(gather(all, step, 2), {3}); };
    const auto read = [](Tensor matrices, Tensor with) { return reduce(matrices * with, ScalarOp::add, {2}); };
    const Tensor kept = decays ? state[0] * column(decays) : state[0];
    const Tensor address = column(keys);
    const Tensor content = move_axis(column(values), 2, 3);
    const Tensor change = rates ? (content - read(kept, address)) * column(rates) : content;
    const Tensor next = multiply_add(address, change, kept);
    Scanned iteration{{next}, {squeeze(read(repeat_heads(next, queries.shape()[1]), column(queries)), {2})}};
    if (call.wants(2)) iteration.outputs.push_back(next);
    return iteration;
  };
  const auto none = [&](const Shape& row) { return call.graph().filled({DataType::float32, joined({{0}, row})}, 0); };
  const Scanned all = steps > 0 ? scan(call.graph(), steps, {first}, token)
                                : Scanned{{first}, {none({shape[0], queries.shape()[1], shape[3]}), none(shape)}};
  const double scale = call.real("scale", 0) != 0 ? call.real("scale") : 1 / std::sqrt(static_cast<double>(shape[2]));
  const DataType state_type = call[call.has(past) ? past : query].dtype();
  Tensors results = {cast(join_heads(move_axis(all.outputs[0], 0, 2)) * scale, call[query].dtype()),
                     cast(all.state[0], state_type)};
  if (call.wants(2)) results.push_back(cast(move_axis(all.outputs[1], 0, 1), state_type));
  return results;
}

Tensors causal_convolution(const Call& call) {
  const Shape& shape = call.of_rank(0, 3).shape();
  const int64_t dilation = call.integer("dilation", 1);
  const int64_t kernel = call.of_rank(1, 3).shape()[2];
  window_positions({max_elements}, {kernel}, {1}, {dilation});
  const Shape past = {shape[0], shape[1], (kernel - 1) * dilation};
  const Tensor all =
      concat({call.has(3) ? reshape(call[3], past) : call.graph().filled({call[0].dtype(), past}, 0), call[0]}, 2);
  Tensor result =
      shape[2] == 0 ? call.floats(0) : convolution_sums(all, call[1], {{1}, {dilation}, {0}, {0}}, shape[1]);
  if (call.has(2)) result = result + reshape(call.floats(2), {shape[1], 1});
  if (call.choice("activation", {"none", "silu", "swish"}) != "none") result = swish(result);
  return {cast(result, call[0].dtype()), slice(all, 2, shape[2], max_elements)};
}

}  // namespace

std::vector<Rule> attention_rules() {
  return {
      {"Attention", attention},
      {"CausalConvWithState", causal_convolution},
      {"LinearAttention", linear_attention},
      {"RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace ipusim::compiler
