// The attention operators of onnxruntime's domain.

#include <algorithm>
#include <cmath>

#include "compiler/onnx/layer_parts.hpp"
#include "compiler/onnx/rules.hpp"
#include "compiler/ops/attention.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/norms.hpp"
#include "compiler/ops/products.hpp"

namespace ipusim::compiler {
namespace {

/// Each is [batch, heads, steps, size]. There may be fewer heads of keys and values than of queries.
struct Projections {
  Tensor queries, keys, values;

  void check() const {
    const Shape& q = queries.shape();
    const Shape& k = keys.shape();
    if (part_of(k, 0, 3) != part_of(values.shape(), 0, 3) || q[0] != k[0] || q[3] != k[3] || k[1] == 0 ||
        q[1] % k[1] != 0) {
      throw InputError("queries of {} do not fit keys of {} and values of {}", to_string(q), to_string(k),
                       to_string(values.shape()));
    }
  }
  [[nodiscard]] Shape score_shape() const { return joined({part_of(queries.shape(), 0, 3), {keys.shape()[2]}}); }
};

/// What happens to the scaled scores, in this order. The tensors broadcast to their shape, and may be missing.
struct ScoreRules {
  double cap = 0;
  Tensor added;
  Tensor allowed;
  /// The score of one more key, whose value is zero.
  Tensor sink;
};

/// Returns [batch, steps, heads * size].
Tensor attended(const Call& call, const Projections& heads, const ScoreRules& rules) {
  heads.check();
  const Shape all = heads.score_shape();
  const int64_t shared = heads.keys.shape()[1];
  // The query heads of a group get an axis of their own, along which the products share one copy of keys and values.
  const auto by_group = [&](Tensor x, int64_t width) {
    if (!x) return x;
    x = broadcast_to(x, {all[0], all[1], all[2], width});
    return shared == all[1] ? x : reshape(x, {all[0], shared, all[1] / shared, all[2], width});
  };
  const auto for_group = [&](Tensor x) { return shared == all[1] ? x : unsqueeze(x, {2}); };

  const int64_t size = heads.queries.shape()[3];
  const double given = call.real("scale", 0);
  const double scale = given != 0 ? given : 1 / std::sqrt(static_cast<double>(size));
  const Tensor added = by_group(rules.added, all[3]);
  const bool capped = rules.cap > 0;
  Tensor scores =
      attention_scores(by_group(heads.queries, size), for_group(heads.keys), scale, capped ? Tensor() : added);
  if (capped) scores = rules.cap * hyperbolic_tangent(scores / rules.cap);
  if (capped && added) scores = rounded_step(widened(scores) + widened(added), scores.dtype());
  if (rules.allowed) scores = select(by_group(rules.allowed, all[3]), scores, -HUGE_VAL);
  if (rules.sink) scores = concat({scores, by_group(cast(rules.sink, scores.dtype()), 1)}, -1);
  const MaskedRows rows = rules.added || rules.allowed ? MaskedRows::zero : MaskedRows::nan;
  const Tensor weights = slice(softmax_as(scores, {-1}, heads.values.dtype(), rows), -1, 0, all[3]);
  const Tensor result = matmul(weights, for_group(heads.values));
  return join_heads(reshape(result, {all[0], all[1], all[2], heads.values.shape()[3]}));
}

/// Cuts the last axis of [batch, steps, all heads] into queries, keys and values of these widths.
Projections cut_into_heads(Tensor x, const Shape& widths, int64_t heads, int64_t shared_heads) {
  const int64_t total = extent_of(x, -1);
  const auto fits = [&](int64_t width) { return width > 0 && width < total; };
  if (widths.size() != 3 || !std::ranges::all_of(widths, fits) || widths[0] + widths[1] + widths[2] != total)
    throw InputError("{} columns are not queries, keys and values of the widths {}", total, to_string(widths));
  return {split_heads(slice(x, -1, 0, widths[0]), heads),
          split_heads(slice(x, -1, widths[0], widths[0] + widths[1]), shared_heads),
          split_heads(slice(x, -1, widths[0] + widths[1], total), shared_heads)};
}

int64_t head_count(const Call& call, std::string_view name) {
  const int64_t heads = call.integer(name);
  if (heads < 1 || heads > max_elements)
    throw InputError("the attribute '{}' is {}, and no count of heads", name, heads);
  return heads;
}

Tensor integer_input(const Call& call, size_t input) {
  const Tensor x = call[input];
  if (x.dtype() != DataType::int32)
    throw InputError("input {} must hold int32 or int64, not {}", input, name_of(x.dtype()));
  return x;
}

Tensor score_bias(const Call& call, size_t input, const Shape& scores) {
  if (!call.has(input)) return {};
  const Tensor bias = call.of_rank(input, 4);
  if (!is_float(bias.dtype()) || part_of(bias.shape(), 2) != part_of(scores, 2))
    throw InputError("an attention bias of {} does not fit scores of {}", to_string(bias.type()), to_string(scores));
  return bias;
}

/// True for the keys that are not padding. It broadcasts to the scores.
Tensor unpadded_keys(Tensor mask, const Shape& scores) {
  const int64_t batch = scores[0];
  if (mask.rank() == 2) return less(0, unsqueeze(mask, {1, 2}));
  if (mask.rank() == 3) return less(0, unsqueeze(mask, {1}));
  if (mask.rank() != 1 || (mask.elements() != batch && mask.elements() != 2 * batch))
    throw InputError("a mask of {} is not supported for scores of {}", to_string(mask.shape()), to_string(scores));
  const Tensor key = positions(mask.graph(), scores, 3);
  const auto bound = [&](int64_t first) { return reshape(slice(mask, 0, first, first + batch), {batch, 1, 1, 1}); };
  const Tensor before_end = less(key, bound(0));
  return mask.elements() == batch ? before_end : logical_and(before_end, less_equal(bound(batch), key));
}

/// What Attention, QAttention and MultiHeadAttention add to their scores. It is finite, so a query whose keys are all
/// hidden still takes a mean of values.
Tensor additive_mask(const Call& call, const Projections& heads, size_t mask, Tensor bias) {
  Graph& graph = call.graph();
  const Shape scores = heads.score_shape();
  // Narrow scores need room below the mask, so that adding one to it does not overflow.
  const DataType type = partials_for(heads.queries);
  const double least = format_of(type).lowest() / (is_narrow_float(type) ? 2 : 1);
  const double hidden = std::max(call.real("mask_filter_value", -10000), least);
  const Tensor zero = graph.filled({DataType::float32, {}}, 0);
  Tensor added = call.has(mask) ? select(unpadded_keys(integer_input(call, mask), scores), zero, hidden) : Tensor();
  if (call.flag("unidirectional") && scores[2] > 1) {
    const Tensor query = positions(graph, scores, 2) + static_cast<double>(scores[3] - scores[2]);
    added = select(less_equal(positions(graph, scores, 3), query), added ? added : zero, least);
  }
  return added && bias ? added + widened(bias) : (added ? added : bias);
}

/// The rest of Attention and QAttention, once the input has been multiplied by the weights.
Tensors self_attention(const Call& call, Tensor projected, const Shape& widths, size_t mask, size_t past,
                       std::optional<size_t> bias) {
  call.require_default("do_rotary", 0);
  call.require_default("past_present_share_buffer", 0);
  const int64_t count = head_count(call, "num_heads");
  Projections heads = cut_into_heads(projected, widths, count, count);
  if (call.has(past)) {
    const Tensor both = cast(call.of_rank(past, 5), projected.dtype());
    if (both.shape()[0] != 2) throw InputError("a past of {} is not keys and values", to_string(both.shape()));
    heads.keys = concat({item_of(both, 0, 0), heads.keys}, 2);
    heads.values = concat({item_of(both, 0, 1), heads.values}, 2);
  }
  const Tensor added = additive_mask(call, heads, mask, bias ? score_bias(call, *bias, heads.score_shape()) : Tensor());
  Tensors results = {attended(call, heads, {.added = added})};
  if (call.wants(1)) results.push_back(stacked({heads.keys, heads.values}, 0));
  return results;
}

Tensors projected_attention(const Call& call) {
  call.refuse_input(6, "past_sequence_length");
  call.refuse_inputs_from(7);
  call.ignore({"rotary_embedding_dim"});
  const Tensor projected = with_row_bias(matmul(call.of_rank(0, 3), call.of_rank(1, 2)), optional_input(call, 2));
  return self_attention(call, projected, call.list("qkv_hidden_sizes", Shape(3, projected.shape()[2] / 3)), 3, 4, 5);
}

Tensors quantized_attention(const Call& call) {
  call.refuse_inputs_from(9);
  const Tensor sums = with_row_bias(scaled_byte_product(call, {0, 3, 6}, {1, 4, 7}), call[2]);
  return self_attention(call, cast(sums, call[2].dtype()), Shape(3, extent_of(sums, -1) / 3), 5, 8, std::nullopt);
}

/// The queries, keys and values of MultiHeadAttention with their bias, from any of its layouts.
Projections multi_head_projections(const Call& call) {
  const int64_t count = head_count(call, "num_heads");
  const auto unpacked = [&](size_t input, int64_t parts, int64_t part) {
    const Shape& shape = call.of_rank(input, 5).shape();
    if (shape[2] != count || shape[3] != parts)
      throw InputError("input {} is {}, and not {} heads of {} parts", input, to_string(shape), count, parts);
    return reshape(item_of(call[input], 3, part), {shape[0], shape[1], count * shape[4]});
  };
  Tensors parts;
  if (!call.has(1) && !call.has(2)) {
    parts = {unpacked(0, 3, 0), unpacked(0, 3, 1), unpacked(0, 3, 2)};
  } else if (!call.has(2)) {
    parts = {call.of_rank(0, 3), unpacked(1, 2, 0), unpacked(1, 2, 1)};
  } else {
    parts = {call.of_rank(0, 3), call[1], call[2]};
  }
  int64_t column = 0;
  for (Tensor& part : parts) {
    // Keys and values that come by head are an earlier step's, and have their bias already.
    const bool by_head = part.rank() == 4 && part.shape()[1] == count;
    const int64_t width = extent_of(part, -1) * (by_head ? count : 1);
    const Tensor bias = call.has(3) ? slice(call.of_rank(3, 1), 0, column, column + width) : Tensor();
    if (!by_head) part = split_heads(with_row_bias(part, bias), count);
    column += width;
  }
  if (call.has(3) && call[3].elements() != column)
    throw InputError("the bias has {} elements, but needs {}", call[3].elements(), column);
  return {parts[0], parts[1], parts[2]};
}

Tensors multi_head_attention(const Call& call) {
  call.refuse_input(8, "past_sequence_length");
  call.refuse_input(9, "cache_indirection");
  call.refuse_inputs_from(10);
  Projections heads = multi_head_projections(call);
  const int64_t steps = heads.queries.shape()[2];
  if (call.flag("unidirectional") && steps > 1 && steps != heads.keys.shape()[2])
    throw InputError("'unidirectional' needs as many new keys as queries, not {} and {}", heads.keys.shape()[2], steps);
  if (call.has(6) || call.has(7)) {
    heads.keys = concat({call[6], heads.keys}, 2);
    heads.values = concat({call[7], heads.values}, 2);
  }
  const Tensor added = additive_mask(call, heads, 4, score_bias(call, 5, heads.score_shape()));
  return {attended(call, heads, {.added = added}), heads.keys, heads.values};
}

/// Rotates [batch, heads, steps, size] by the rows that `places` names in two tables. It is [batch or 1, steps].
Tensor rotated_at(Tensor x, Tensor places, Tensor cos, Tensor sin, bool interleaved) {
  const int64_t pairs = cos.shape()[1];
  if (!is_float(x.dtype()) || !is_float(cos.dtype()) || cos.type() != sin.type() || 2 * pairs > x.shape()[3]) {
    throw InputError("tables of {} and {} cannot rotate heads of {}", to_string(cos.type()), to_string(sin.type()),
                     to_string(x.type()));
  }
  const auto rows = [&](Tensor table) { return gather(table, places, 0, {.wraps = false}); };
  return rotated_pairs(x, rows(cos), rows(sin), pairs, interleaved);
}

/// The positions of `steps` tokens, as [1, steps], if the first element of `ids` is that of the first token.
Tensor counted_from_first(Tensor ids, int64_t steps) {
  return positions(ids.graph(), {1, steps}, 1) + slice(flatten(ids), 0, 0, 1);
}

Tensor table_rotary_embedding(const Call& call) {
  call.refuse_inputs_from(4);
  call.require_default("is_packed_batching", 0);
  if (call.real("scale", 1) != 1) throw InputError("the attribute 'scale' is not supported, unless it is 1");
  const Tensor cos = call.of_rank(2, 2);
  const int64_t turned = 2 * cos.shape()[1];
  const int64_t given = call.integer("rotary_embedding_dim", 0);
  const int64_t named = call.integer("num_heads", 0);
  Tensor x = call[0];
  if (x.rank() != 4) {
    if (given != 0 && named == 0) throw InputError("'rotary_embedding_dim' needs 'num_heads'");
    x = split_heads(x, named != 0 ? named : extent_of(x, -1) / std::max<int64_t>(turned, 1));
  }
  if (const int64_t size = given != 0 ? given : x.shape()[3]; size != turned)
    throw InputError("tables of {} columns do not rotate {} elements", cos.shape()[1], size);
  Tensor ids = integer_input(call, 1);
  if (ids.rank() < 2 && ids.elements() == 1) {
    ids = counted_from_first(ids, x.shape()[2]);
  } else if (ids.rank() != 2 || ids.shape()[1] != x.shape()[2]) {
    throw InputError("positions of {} do not fit {} steps", to_string(ids.shape()), x.shape()[2]);
  }
  const Tensor result = rotated_at(x, ids, cos, call.of_rank(3, 2), call.flag("interleaved"));
  return call[0].rank() == 4 ? result : join_heads(result);
}

/// One use of GroupQueryAttention. Each sequence of the batch has a length of its own, known only at run time.
class GroupQuery {
 public:
  explicit GroupQuery(const Call& call) : call_(call), graph_(call.graph()), fresh_(projections(call)) {
    fresh_.check();
    batch_ = fresh_.queries.shape()[0];
    steps_ = fresh_.queries.shape()[2];
    if (fresh_.keys.shape()[2] != steps_)
      throw InputError("there are {} new keys for {} queries", fresh_.keys.shape()[2], steps_);
    held_ = call.has(past_key) || call.has(past_value) ? call.of_rank(past_key, 4).shape()[2] : 0;
    total_ = call.known_scalar(total_length).integer(0);
    if (steps_ == 0 || total_ < steps_ || total_ > held_ + steps_)
      throw InputError("a past of {} and {} new tokens cannot have a total_sequence_length of {}", held_, steps_,
                       total_);
    length_ = checked(per_sequence(last_positions), total_) + 1;
    if (call.has(query_lengths)) {
      start_ = checked(length_ - checked(per_sequence(query_lengths), steps_ + 1), capacity() - steps_ + 1);
    } else if (total_ == steps_) {
      start_ = graph_.filled({DataType::int32, {1, 1, 1, 1}}, 0);
    } else {
      start_ = maximum(length_ - static_cast<double>(steps_), 0);
    }
  }

  [[nodiscard]] Tensors results() const {
    const Tensor keys = appended(past_key, rotated(normalized(fresh_.keys, key_norm, "k_norm_epsilon")));
    const Tensor values = appended(past_value, fresh_.values);
    Projections heads{rotated(normalized(fresh_.queries, query_norm, "q_norm_epsilon")), slice(keys, 2, 0, total_),
                      slice(values, 2, 0, total_)};
    // The new tokens may end in padding, and a weight of zero would not hide a NaN there.
    if (steps_ > 1 || call_.has(query_lengths))
      heads.values = select(less(positions(graph_, heads.values.shape(), 2), length_), heads.values, 0);
    const Shape scores = heads.score_shape();
    const ScoreRules rules{call_.real("softcap", 0), score_bias(call_, bias, scores), allowed(scores), sink()};
    return {attended(call_, heads, rules), keys, values};
  }

 private:
  enum Input : size_t {
    // clang-format off
    query, key, value, past_key, past_value, last_positions, total_length, cos_table, sin_table, position_ids, bias,
    head_sink, key_scale, value_scale, query_norm, key_norm, query_lengths, input_count,
    // clang-format on
  };

  static Projections projections(const Call& call) {
    call.refuse_input(key_scale, "k_scale");
    call.refuse_input(value_scale, "v_scale");
    call.refuse_inputs_from(input_count);
    for (const char* name : {"k_quant_type", "v_quant_type"}) call.choice(name, {"NONE"});
    for (const char* name : {"kv_cache_bit_width", "sliding_window_cache", "qk_output"}) call.require_default(name, 0);
    const int64_t heads = head_count(call, "num_heads");
    const int64_t shared = head_count(call, "kv_num_heads");
    const Tensor x = call.of_rank(query, 3);
    if (call.has(key) || call.has(value))
      return {split_heads(x, heads), split_heads(call[key], shared), split_heads(call[value], shared)};
    const int64_t size = x.shape()[2] / (heads + 2 * shared);
    return cut_into_heads(x, {heads * size, shared * size, shared * size}, heads, shared);
  }

  [[nodiscard]] int64_t capacity() const { return std::max(held_, total_); }

  /// As [batch, 1, 1, 1].
  [[nodiscard]] Tensor per_sequence(Input input) const {
    const Tensor x = integer_input(call_, input);
    if (x.elements() != batch_)
      throw InputError("input {} has {} lengths for {} sequences", static_cast<size_t>(input), x.elements(), batch_);
    return reshape(x, {batch_, 1, 1, 1});
  }

  /// The same numbers. One that is negative, or not below `limit`, stops the run with an index error.
  [[nodiscard]] Tensor checked(Tensor x, int64_t limit) const {
    return x + gather(graph_.filled({DataType::int32, {limit}}, 0), x, 0, {.wraps = false});
  }

  /// Where the new tokens go, as [batch or 1, 1, steps, 1].
  [[nodiscard]] Tensor new_places() const { return start_ + positions(graph_, {1, 1, steps_, 1}, 2); }

  [[nodiscard]] Tensor normalized(Tensor x, Input weight, std::string_view own_epsilon) const {
    const double epsilon = call_.real(own_epsilon, call_.real("qk_norm_epsilon", 1e-6));
    if (call_.has(query_norm) != call_.has(key_norm)) throw InputError("q_norm_weight and k_norm_weight go together");
    if (!call_.has(weight)) return x;
    return rms_normalized(x, {3}, epsilon) * call_.optional_list(weight, x.shape()[3], x.dtype());
  }

  [[nodiscard]] Tensor rotated(Tensor x) const {
    const bool interleaved = call_.flag("rotary_interleaved");
    if (!call_.flag("do_rotary")) return x;
    const Tensor cos = call_.of_rank(cos_table, 2);
    const Tensor sin = call_.of_rank(sin_table, 2);
    if (call_.has(position_ids)) {
      const Tensor ids = integer_input(call_, position_ids);
      const bool first_prompt = total_ == steps_ && !call_.has(query_lengths);
      return rotated_at(x, first_prompt ? counted_from_first(ids, steps_) : reshape(ids, {batch_, steps_}), cos, sin,
                        interleaved);
    }
    // The tables cover the model's longest context, and only the rows that this shape can reach need memory.
    return rotated_at(x, squeeze(new_places(), {1, 3}), slice(cos, 0, 0, capacity()), slice(sin, 0, 0, capacity()),
                      interleaved);
  }

  /// Each sequence's past, then its new rows, then zeros.
  [[nodiscard]] Tensor appended(Input past, Tensor fresh) const {
    Shape shape = fresh.shape();
    shape[2] = held_;
    if (const TensorType type{fresh.dtype(), shape}; (held_ > 0 || call_.has(past)) && call_[past].type() != type)
      throw InputError("the past must be {}, not {}", to_string(type), to_string(call_[past].type()));
    if (capacity() == steps_) return fresh;
    if (total_ == steps_ && !call_.has(query_lengths)) return zero_padded(fresh, 2, 0, capacity() - steps_);
    const Tensor room = zero_padded(call_[past], 2, 0, capacity() - held_);
    const Tensor row = positions(graph_, room.shape(), 2);
    const Tensor kept = select(less(row, start_), room, 0);
    if (steps_ == 1) return select(equal(row, start_), fresh, kept);
    return put_along(kept, new_places(), fresh, {ScalarOp::cast, false, 2});
  }

  [[nodiscard]] Tensor allowed(const Shape& scores) const {
    const Tensor place = positions(graph_, scores, 3);
    const int64_t window = call_.integer("local_window_size", -1);
    const bool causal = call_.flag("causal", true);
    if (window != -1 && (window < 1 || !causal))
      throw InputError("a local_window_size of {} is not supported{}", window, causal ? "" : " without 'causal'");
    Tensor seen = less(place, length_);
    if (causal && steps_ > 1) seen = logical_and(seen, less_equal(place, new_places()));
    if (window > 0 && window < total_)
      seen = logical_and(seen, less(new_places(), place + static_cast<double>(window)));
    return seen;
  }

  [[nodiscard]] Tensor sink() const {
    const bool smooth = call_.integer("smooth_softmax", 0) == 1;
    const int64_t heads = fresh_.queries.shape()[1];
    if (call_.has(head_sink)) return reshape(call_.optional_list(head_sink, heads, DataType::float32), {heads, 1, 1});
    return smooth ? graph_.filled({DataType::float32, {}}, 0) : Tensor();
  }

  const Call& call_;
  Graph& graph_;
  Projections fresh_;
  int64_t batch_ = 0;
  /// How many tokens are new, how many rows the past has, and the greatest length that a sequence may have.
  int64_t steps_ = 0;
  int64_t held_ = 0;
  int64_t total_ = 0;
  /// For each sequence: its length after this step, and the place of its first new token.
  Tensor length_;
  Tensor start_;
};

}  // namespace

std::vector<Rule> microsoft_attention_rules() {
  return {
      {"com.microsoft.Attention", projected_attention},
      {"com.microsoft.GroupQueryAttention", [](const Call& call) { return GroupQuery(call).results(); }},
      {"com.microsoft.MultiHeadAttention", multi_head_attention},
      {"com.microsoft.QAttention", quantized_attention},
      {"com.microsoft.RotaryEmbedding", table_rotary_embedding},
  };
}

}  // namespace ipusim::compiler
