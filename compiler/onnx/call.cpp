#include "compiler/onnx/call.hpp"

#include <fmt/ranges.h>
#include <onnx/onnx_pb.h>

#include "compiler/onnx/errors.hpp"
#include "compiler/onnx/scope.hpp"
#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

using onnx::AttributeProto;

Graph& Call::graph() const { return scope_.import().graph; }

Idioms& Call::idioms() const { return scope_.import().idioms; }

NarrowIntegers& Call::narrow_integers() const { return scope_.import().narrow_integers; }

int64_t Call::opset() const { return scope_.opset(); }

int64_t Call::output_count() const { return node_.output_size(); }

bool Call::wants(int output) const { return output < node_.output_size() && !node_.output(output).empty(); }

Tensor Call::operator[](size_t input) const {
  if (!has(input)) throw InputError("input {} is missing", input);
  return inputs_[input].tensor();
}

Tensor Call::of_rank(size_t input, size_t rank) const {
  const Tensor x = (*this)[input];
  if (x.rank() != rank) throw InputError("input {} must have {} axes, but is {}", input, rank, to_string(x.type()));
  return x;
}

Tensor Call::floats(size_t input) const {
  const Tensor x = (*this)[input];
  if (!is_float(x.dtype())) throw InputError("input {} must hold floats, not {}", input, name_of(x.dtype()));
  return cast(x, DataType::float32);
}

Tensor Call::optional_list(size_t input, int64_t length, DataType type) const {
  if (!has(input)) return {};
  const Tensor x = (*this)[input];
  if (!is_float(x.dtype()) || x.elements() != length)
    throw InputError("input {} must be a list of {} floats, not {}", input, length, to_string(x.type()));
  return cast(flatten(x), type);
}

void Call::refuse_input(size_t input, std::string_view name) const {
  if (has(input)) throw InputError("input {}, '{}', is not supported", input, name);
}

void Call::refuse_inputs_from(size_t first) const {
  for (size_t input = first; input < inputs_.size(); ++input) {
    if (has(input)) throw InputError("input {} is not supported", input);
  }
}

const HostTensor& Call::known(Tensor x) const {
  Import& import = scope_.import();
  try {
    return import.evaluator.value(x.id());
  } catch (const NotKnown& error) {
    const auto input = import.fixable_inputs.find(error.source);
    if (input == import.fixable_inputs.end()) throw;
    throw InputNeeded(input->second, fmt::format("{}; give the data of that input when compiling", error.what()));
  }
}

Shape Call::known_list(size_t input) const {
  constexpr int64_t longest = 1 << 16;
  const Tensor list = (*this)[input];
  if (is_float(list.dtype()) || list.rank() > 1 || list.elements() > longest) {
    throw InputError("input {} must be a list of up to {} integers, not {}", input, longest, to_string(list.type()));
  }
  const std::vector<int64_t> values = known(input).integers();
  return {values.begin(), values.end()};
}

const HostTensor& Call::known_scalar(size_t input) const {
  if ((*this)[input].elements() != 1) {
    throw InputError("input {} must be one number, not {}", input, to_string((*this)[input].type()));
  }
  return known(input);
}

const AttributeProto* Call::find(std::string_view name, int kind, bool required) const {
  asked_.insert(name);
  if (const auto found = attributes_.find(name); found != attributes_.end()) {
    const AttributeProto& attribute = *found->second;
    if (kind == 0 || attribute.type() == kind) return &attribute;
    throw InputError("the attribute '{}' is {}, but must be {}", name,
                     AttributeProto::AttributeType_Name(attribute.type()), AttributeProto::AttributeType_Name(kind));
  }
  if (required) throw InputError("the attribute '{}' is missing", name);
  return nullptr;
}

bool Call::has(std::string_view name) const { return find(name, 0, false) != nullptr; }

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  const auto* attribute = find(name, AttributeProto::INT, !fallback);
  return attribute != nullptr ? attribute->i() : *fallback;
}

double Call::real(std::string_view name, std::optional<double> fallback) const {
  const auto* attribute = find(name, AttributeProto::FLOAT, !fallback);
  return attribute != nullptr ? attribute->f() : *fallback;
}

Shape Call::list(std::string_view name, std::optional<Shape> fallback) const {
  const auto* attribute = find(name, AttributeProto::INTS, !fallback);
  return attribute != nullptr ? Shape(attribute->ints().begin(), attribute->ints().end()) : *fallback;
}

std::vector<double> Call::reals(std::string_view name) const {
  const auto* attribute = find(name, AttributeProto::FLOATS, false);
  if (attribute == nullptr) return {};
  return {attribute->floats().begin(), attribute->floats().end()};
}

std::string_view Call::text(std::string_view name) const { return find(name, AttributeProto::STRING, true)->s(); }

std::vector<std::string_view> Call::texts(std::string_view name) const {
  const auto* attribute = find(name, AttributeProto::STRINGS, false);
  if (attribute == nullptr) return {};
  return {attribute->strings().begin(), attribute->strings().end()};
}

DataType Call::type(std::string_view name, DataType fallback) const {
  const int64_t code = integer(name, 0);
  if (code == 0) return fallback;
  const DataType named = onnx_data_type(code);
  return is_float(named) ? narrowed(named) : named;
}

Subgraph Call::subgraph(std::string_view name) const {
  const onnx::GraphProto* body = &find(name, AttributeProto::GRAPH, true)->g();
  std::string_view source = body->output_size() > 0 ? std::string_view(body->output(0).name()) : "";
  for (auto node = body->node().rbegin(); node != body->node().rend(); ++node) {
    if (node->op_type() == "Identity" && node->input_size() == 1 && node->output_size() == 1 &&
        node->output(0) == source)
      source = node->input(0);
  }
  return {static_cast<size_t>(body->output_size()),
          [this, body](const Values& inputs) { return scope_.run(*body, inputs); },
          body->input_size() > 1 && source == body->input(1).name()};
}

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const auto* attribute = find(name, AttributeProto::STRING, false);
  const auto* chosen =
      attribute != nullptr ? std::find(choices.begin(), choices.end(), attribute->s()) : choices.begin();
  if (chosen == choices.end())
    throw InputError("{} '{}' is not supported, only {}", name, attribute->s(), fmt::join(choices, ", "));
  return *chosen;
}

HostTensor Call::tensor(std::string_view name) const {
  const AttributeProto& attribute = *find(name, 0, true);
  const auto& floats = attribute.floats();
  const auto& ints = attribute.ints();
  switch (attribute.type()) {
    case AttributeProto::TENSOR: return scope_.import().reader.read(attribute.t());
    case AttributeProto::FLOAT: return HostTensor::filled({DataType::float32, {}}, attribute.f());
    case AttributeProto::INT: return HostTensor::from_integers({DataType::int64, {}}, std::array{attribute.i()});
    case AttributeProto::FLOATS:
      return {{DataType::float32, {floats.size()}}, Blob::owning(std::vector(floats.begin(), floats.end()))};
    case AttributeProto::INTS:
      return {{DataType::int64, {ints.size()}}, Blob::owning(std::vector(ints.begin(), ints.end()))};
    default: throw InputError("the attribute '{}' must hold numbers", name);
  }
}

Tensor Call::constant(std::string_view name) const {
  const Tensor result = graph().constant(tensor(name));
  return narrow_integers().note(result, nibbles_of(find(name, 0, true)->t().data_type()));
}

void Call::require_default(std::string_view name, int64_t fallback) const {
  if (const int64_t given = integer(name, fallback); given != fallback)
    throw InputError("the attribute '{}' is {}, but only {} is supported", name, given, fallback);
}

Shape Call::list_or_input(std::string_view name, size_t input, std::optional<Shape> fallback) const {
  return has(input) ? known_list(input) : list(name, std::move(fallback));
}

void Call::check_all_attributes_used() const {
  for (const auto& [name, attribute] : attributes_) {
    if (!asked_.contains(name)) throw InputError("the attribute '{}' is not supported", name);
  }
}

}  // namespace ipusim::compiler
