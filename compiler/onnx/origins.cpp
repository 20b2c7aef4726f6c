#include "compiler/onnx/origins.hpp"

#include <boost/algorithm/string/split.hpp>

#include "compiler/onnx/newer_fields.hpp"

namespace ipusim::compiler {
namespace {

/// The exporter lists the paths of a node's modules from the outermost in, and then the node's own name, as in
/// "['', 'encoder', 'encoder.layer.0', 'gelu']".
std::optional<std::string> exported_module(const onnx::NodeProto& node) {
  constexpr int metadata_props = 9;
  for (const std::string& bytes : field_values(node, metadata_props)) {
    onnx::StringStringEntryProto entry;
    if (!entry.ParseFromString(bytes) || entry.key() != "pkg.torch.onnx.name_scopes") continue;
    std::vector<std::string> pieces;
    boost::split(pieces, entry.value(), [](char letter) { return letter == '\''; });
    if (pieces.size() >= 5) return pieces[pieces.size() - 4];
  }
  return std::nullopt;
}

}  // namespace

SharedOrigin origin_of(const onnx::NodeProto& node, const std::string& label) {
  Origin origin{.operator_name = node.op_type()};
  if (const std::optional<std::string> module = exported_module(node)) {
    origin.module = *module;
    if (!module->empty()) origin.name = *module + "/" + label;
  } else if (const size_t last = label.rfind('/'); last != std::string::npos) {
    origin.module = label.substr(0, last);
  }
  return std::make_shared<Origin>(std::move(origin));
}

}  // namespace ipusim::compiler
