#include "compiler/onnx/call.hpp"

#include <fmt/ranges.h>
#include <onnx/onnx_pb.h>

#include "spec/error.hpp"

namespace ipusim::compiler {

using onnx::AttributeProto;

int64_t Call::output_count() const { return node_.output_size(); }

Tensor Call::operator[](size_t input) const {
  if (!has(input)) throw InputError("input {} is missing", input);
  return inputs_[input];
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
    throw InputError("input {} must be one number, not {}", input, to_string(inputs_[input].type()));
  }
  return known(input);
}

const AttributeProto* Call::find(std::string_view name, int kind, bool required) const {
  asked_.insert(name);
  for (const AttributeProto& attribute : node_.attribute()) {
    if (attribute.name() != name) continue;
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
    case AttributeProto::TENSOR: return context_.reader.read(attribute.t());
    case AttributeProto::FLOAT: return HostTensor::filled({DataType::float32, {}}, attribute.f());
    case AttributeProto::INT: return HostTensor::from_integers({DataType::int64, {}}, std::array{attribute.i()});
    case AttributeProto::FLOATS:
      return {{DataType::float32, {floats.size()}}, Blob::owning(std::vector(floats.begin(), floats.end()))};
    case AttributeProto::INTS:
      return {{DataType::int64, {ints.size()}}, Blob::owning(std::vector(ints.begin(), ints.end()))};
    default: throw InputError("the attribute '{}' must hold numbers", name);
  }
}

Shape Call::list_or_input(std::string_view name, size_t input, std::optional<Shape> fallback) const {
  return has(input) ? known_list(input) : list(name, std::move(fallback));
}

void Call::check_all_attributes_used() const {
  for (const AttributeProto& attribute : node_.attribute()) {
    if (!asked_.contains(attribute.name())) throw InputError("the attribute '{}' is not supported", attribute.name());
  }
}

}  // namespace ipusim::compiler
