#pragma once

// Reading fields that the installed ONNX library may be too old to know.

#include <onnx/onnx_pb.h>

namespace ipusim::compiler {

/// The strings or serialised messages in a field, whether or not the library knows it.
inline std::vector<std::string> field_values(const google::protobuf::Message& message, int number) {
  std::vector<std::string> values;
  const auto& reflection = *message.GetReflection();
  if (const auto* known = message.GetDescriptor()->FindFieldByNumber(number)) {
    if (!known->is_repeated()) return {reflection.GetString(message, known)};
    for (int i = 0; i < reflection.FieldSize(message, known); ++i)
      values.push_back(reflection.GetRepeatedMessage(message, known, i).SerializeAsString());
  }
  const auto& unknown = reflection.GetUnknownFields(message);
  for (int i = 0; i < unknown.field_count(); ++i) {
    const auto& field = unknown.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      values.emplace_back(field.length_delimited());
  }
  return values;
}

inline std::string text_field(const google::protobuf::Message& message, int number) {
  const auto values = field_values(message, number);
  return values.empty() ? "" : values.back();
}

}  // namespace ipusim::compiler
