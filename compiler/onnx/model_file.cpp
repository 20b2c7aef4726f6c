#include "compiler/onnx/model_file.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>
#include <utility>

#include "compiler/onnx/newer_fields.hpp"
#include "compiler/onnx/rules.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace ipusim::compiler {
namespace {

// Fields that are newer than the oldest ONNX library that this builds with.
constexpr int node_overload = 8;
constexpr int function_defaults = 11;
constexpr int function_overload = 13;

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(const std::string& domain, const std::string& name) {
  return is_standard(domain) ? name : domain + "." + name;
}

/// Walks everything that a graph calls, each function once.
class Survey {
 public:
  explicit Survey(const ModelFile& file) : file_(file) { count(file.proto().graph().node(), 0); }

  /// How often each operator without a rule is used.
  std::map<std::string, int> unsupported;

 private:
  int64_t count(const OnnxNodes& nodes, int depth) {
    if (depth > ModelFile::max_nesting)
      throw InputError("functions and subgraphs are nested more than {} deep", ModelFile::max_nesting);
    int64_t total = nodes.size();
    for (const onnx::NodeProto& node : nodes) {
      if (const auto* function = file_.function_of(node)) {
        const auto [entry, is_new] = sizes_.try_emplace(function);
        if (is_new) entry->second = count(function->proto->node(), depth + 1);
        total += entry->second.value_or(0);
        if (!entry->second) throw InputError("the function '{}' calls itself", operator_name(node));
      } else if (find_rule(operator_name(node)) == nullptr) {
        ++unsupported[operator_name(node)];
      }
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) total += count(attribute.g().node(), depth + 1);
      }
      if (total > ModelFile::max_nodes)
        throw InputError("with its functions expanded it has more than {} nodes", ModelFile::max_nodes);
    }
    return total;
  }

  const ModelFile& file_;
  /// Empty while a function is being walked.
  std::map<const ModelFile::Function*, std::optional<int64_t>> sizes_;
};

/// A node's inputs, and what its subgraphs take from outside.
std::vector<std::string_view> names_read(const onnx::NodeProto& node) {
  std::vector<std::string_view> names(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const onnx::GraphProto& body = attribute.g();
    std::set<std::string_view> outer;
    for (const auto& output : body.output()) outer.insert(output.name());
    for (const auto& inner : body.node()) {
      for (const std::string_view name : names_read(inner)) outer.insert(name);
    }
    for (const auto& inner : body.node()) {
      for (const std::string& name : inner.output()) outer.erase(name);
    }
    for (const auto& input : body.input()) outer.erase(input.name());
    for (const auto& weight : body.initializer()) outer.erase(weight.name());
    names.insert(names.end(), outer.begin(), outer.end());
  }
  return names;
}

}  // namespace

ModelFile::ModelFile(const std::filesystem::path& path) : ModelFile(path, read_file(path, max_onnx_file_bytes)) {}

ModelFile::ModelFile(const std::filesystem::path& path, const std::string& content) {
  bool parsed = proto_.ParseFromString(content);
  // The IR version is written first and the opsets after the graph, so a cut between fields shows too.
  if (!proto_.has_ir_version()) throw InputError("{} is not an ONNX model", path.string());
  for (const onnx::FunctionProto& source : proto_.functions()) {
    Function& function = functions_[{qualified(source.domain(), source.name()), text_field(source, function_overload)}];
    function = {&source, {}};
    for (const std::string& bytes : field_values(source, function_defaults))
      parsed = function.defaults.emplace_back().ParseFromString(bytes) && parsed;
  }
  if (!parsed || !proto_.has_graph() || proto_.opset_import_size() == 0) {
    throw InputError("{} is not a whole ONNX model: it is truncated or damaged", path.string());
  }
  if (const std::set<int64_t> opsets = standard_opsets(); !opsets.empty() && *opsets.begin() < 0)
    throw InputError("{} uses opset {}, which is no version of the standard operators", path.string(), *opsets.begin());
  const Survey survey = at_place(path.string(), [&] { return Survey(*this); });
  std::vector<std::string> names;
  names.reserve(survey.unsupported.size());
  for (const auto& [name, count] : survey.unsupported)
    names.push_back(count == 1 ? name : fmt::format("{} ({} nodes)", name, count));
  if (!names.empty()) throw InputError("{} has unsupported operators: {}", path.string(), fmt::join(names, ", "));
}

std::set<int64_t> ModelFile::standard_opsets() const {
  std::set<int64_t> versions = {standard_opset(proto_.opset_import(), 0)};
  for (const onnx::FunctionProto& function : proto_.functions())
    versions.insert(standard_opset(function.opset_import(), 0));
  versions.erase(0);
  return versions;
}

const ModelFile::Function* ModelFile::function_of(const onnx::NodeProto& node) const {
  if (functions_.empty()) return nullptr;
  const auto found = functions_.find({operator_name(node), text_field(node, node_overload)});
  return found == functions_.end() ? nullptr : &found->second;
}

std::string operator_name(const onnx::NodeProto& node) { return qualified(node.domain(), node.op_type()); }

int64_t standard_opset(const OnnxOpsets& opsets, int64_t fallback) {
  // Of a domain that is imported twice, ONNX binds nodes to the highest version.
  std::optional<int64_t> highest;
  for (const auto& opset : opsets) {
    if (is_standard(opset.domain())) highest = std::max(highest.value_or(opset.version()), opset.version());
  }
  return highest.value_or(fallback);
}

std::vector<const onnx::NodeProto*> in_order_of_use(const OnnxNodes& nodes) {
  std::unordered_map<std::string_view, int> makers;
  for (int index = 0; index < nodes.size(); ++index) {
    for (const std::string& name : nodes[index].output()) makers.emplace(name, index);
  }
  makers.erase("");
  enum class Mark { unseen, opened, placed };
  std::vector<Mark> marks(nodes.size());
  std::vector<int> pending(nodes.size());
  std::iota(pending.rbegin(), pending.rend(), 0);
  std::vector<const onnx::NodeProto*> order;
  while (!pending.empty()) {
    const int index = pending.back();
    if (marks[index] != Mark::unseen) {
      if (std::exchange(marks[index], Mark::placed) == Mark::opened) order.push_back(&nodes[index]);
      pending.pop_back();
      continue;
    }
    marks[index] = Mark::opened;
    for (const std::string_view name : names_read(nodes[index])) {
      const auto maker = makers.find(name);
      if (maker != makers.end() && marks[maker->second] == Mark::unseen) pending.push_back(maker->second);
    }
  }
  return order;
}

}  // namespace ipusim::compiler
