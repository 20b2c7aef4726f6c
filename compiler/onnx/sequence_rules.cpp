// Sequences and optionals exist only while compiling: their lengths, and the positions in them, must be known.

#include <algorithm>

#include "compiler/onnx/rules.hpp"
#include "compiler/ops/axes.hpp"

namespace ipusim::compiler {
namespace {

constexpr int64_t longest_sequence = 1 << 16;

/// A position in input 0, which may be its end if `may_be_end`. Without the input, the last possible.
int64_t position(const Call& call, size_t input, bool may_be_end) {
  const int64_t length = std::ssize(call.value(0).sequence());
  const int64_t last = may_be_end ? length : length - 1;
  const int64_t given = call.has(input) ? call.known_scalar(input).integer(0) : last;
  if (given < -length || given > last)
    throw InputError("position {} is out of range for a sequence of {}", given, length);
  return given < 0 ? given + length : given;
}

Value insert(const Call& call) {
  Tensors items = call.value(0).sequence();
  if (std::ssize(items) >= longest_sequence) throw InputError("a sequence may have {} tensors", longest_sequence);
  items.insert(items.begin() + position(call, 2, true), call[1]);
  return Value::sequence_of(items);
}

Value erase(const Call& call) {
  Tensors items = call.value(0).sequence();
  items.erase(items.begin() + position(call, 1, false));
  return Value::sequence_of(items);
}

Value split_to_sequence(const Call& call) {
  const int64_t axis = call.integer("axis", 0);
  const int64_t extent = extent_of(call[0], axis);
  const bool keeps_axis = call.flag("keepdims", true) || call.has(1);
  Shape sizes = call.has(1) ? call.known_list(1) : Shape{1};
  if (!call.has(1) || call[1].rank() == 0) {
    const int64_t size = sizes[0];
    if (size < 1 || extent / size > longest_sequence)
      throw InputError("the parts must have a positive size, and number at most {}", longest_sequence);
    sizes.assign(extent / size, size);
    if (extent % size != 0) sizes.push_back(extent % size);
  }
  Tensors parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > extent - start) throw InputError("the parts do not fit in an axis of {}", extent);
    parts.push_back(keeps_axis ? slice(call[0], axis, start, start + size) : item_of(call[0], axis, start));
    start += size;
  }
  if (start != extent) throw InputError("the parts cover {} of an axis of {}", start, extent);
  return Value::sequence_of(parts);
}

Values map_over(const Call& call) {
  const Subgraph body = call.subgraph("body");
  const size_t length = call.value(0).sequence().size();
  std::vector<Tensors> outputs(body.outputs);
  for (size_t item = 0; item < length; ++item) {
    Values inputs;
    for (size_t i = 0; i < call.input_count(); ++i) {
      const Value input = call.value(i);
      if (input.is_sequence() && input.sequence().size() != length) throw InputError("the sequences differ in length");
      inputs.push_back(input.is_sequence() ? input.sequence()[item] : input);
    }
    const Values results = body.run(inputs);
    for (size_t i = 0; i < results.size(); ++i) outputs[i].push_back(results[i].tensor());
  }
  Values sequences(outputs.size());
  std::ranges::transform(outputs, sequences.begin(), Value::sequence_of);
  return sequences;
}

Tensor scalar(const Call& call, DataType type, size_t number) {
  return call.graph().filled({type, {}}, static_cast<double>(number));
}

}  // namespace

std::vector<Rule> sequence_rules() {
  using C = const Call&;
  return {
      {"ConcatFromSequence",
       [](C c) { return (c.flag("new_axis") ? stacked : concat)(c.value(0).sequence(), c.integer("axis")); }},
      {"Optional",
       [](C c) {
         c.ignore({"type"});
         return c.value(0);
       }},
      {"OptionalGetElement", [](C c) { return c.has(0) ? c.value(0) : throw InputError("the optional is empty"); }},
      {"OptionalHasElement", [](C c) { return scalar(c, DataType::boolean, c.has(0) ? 1 : 0); }},
      {"SequenceAt", [](C c) { return c.value(0).sequence()[position(c, 1, false)]; }},
      {"SequenceConstruct", [](C c) { return Value::sequence_of(c.inputs()); }},
      {"SequenceEmpty",
       [](C c) {
         c.ignore({"dtype"});
         return Value::sequence_of({});
       }},
      {"SequenceErase", erase},
      {"SequenceInsert", insert},
      {"SequenceLength", [](C c) { return scalar(c, DataType::int64, c.value(0).sequence().size()); }},
      {"SequenceMap", map_over},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace ipusim::compiler
