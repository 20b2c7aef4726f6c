#include "compiler/plan/lifetimes.hpp"

#include <algorithm>

namespace ipusim::compiler {
namespace {

/// The scopes that may run more than once: loops and functions.
class RepeatedScopes {
 public:
  explicit RepeatedScopes(const Module& module) : innermost_(module.nodes.size(), none) {
    std::vector<size_t> open = {none};
    std::map<uint32_t, size_t> functions;
    std::vector<std::pair<size_t, NodeId>> calls;
    for (NodeId id = 0; id < module.nodes.size(); ++id) {
      const Node& node = module.nodes[id];
      innermost_[id] = open.back();
      if (const auto* begin = node.as<Begin>()) {
        using enum Begin::Kind;
        if (begin->kind == function) functions[begin->first] = scopes_.size();
        const bool repeats = begin->kind == repeat || begin->kind == loop || begin->kind == function;
        if (repeats) scopes_.push_back({id, id, open.back()});
        open.push_back(repeats ? scopes_.size() - 1 : open.back());
      } else if (node.as<End>() != nullptr) {
        if (open.back() != none) scopes_[open.back()].end = id;
        open.pop_back();
      } else if (const auto* invoke = node.as<Invoke>()) {
        calls.emplace_back(functions.at(invoke->function), id);
      }
    }
    // Going backwards settles a function's end before that of the functions which it calls.
    for (size_t i = calls.size(); i-- > 0;) {
      Scope& function = scopes_[calls[i].first];
      function.end = std::max(function.end, needed_until(calls[i].second, function.begin));
    }
  }

  /// The node until which a use needs a value that the node `made` gave.
  [[nodiscard]] NodeId needed_until(NodeId use, NodeId made) const {
    NodeId end = use;
    for (size_t scope = innermost_[use]; scope != none && scopes_[scope].begin > made; scope = scopes_[scope].outer)
      end = std::max(end, scopes_[scope].end);
    return end;
  }

 private:
  static constexpr size_t none = ~size_t{0};

  struct Scope {
    NodeId begin;
    NodeId end;
    size_t outer;
  };

  std::vector<Scope> scopes_;
  std::vector<size_t> innermost_;
};

}  // namespace

Lifetimes::Lifetimes(const Module& module)
    : last_uses_(module.nodes.size()), variable_ends_(module.variables.size()), users_(module.nodes.size()) {
  const RepeatedScopes scopes(module);
  const auto count = static_cast<NodeId>(module.nodes.size());
  for (NodeId id = count; id-- > 0;) {
    const Node& node = module.nodes[id];
    last_uses_[id] = std::max(last_uses_[id], id);
    const NodeId read_at = node.is_view() ? last_uses_[id] : id;
    for (const NodeId input : node.inputs) {
      last_uses_[input] =
          std::max({last_uses_[input], scopes.needed_until(read_at, input), scopes.needed_until(id, input)});
    }
  }

  std::vector<std::optional<NodeId>> first_mentions(module.variables.size());
  for (NodeId id = 0; id < count; ++id) {
    const Node& node = module.nodes[id];
    for (const NodeId input : node.inputs) {
      if (users_[input].empty() || users_[input].back() != id) users_[input].push_back(id);
    }
    const auto* read = node.as<Read>();
    const auto* assign = node.as<Assign>();
    if (read == nullptr && assign == nullptr) continue;
    const uint32_t variable = read != nullptr ? read->variable : assign->variable;
    // A variable that is read before it is assigned carries a value round every loop that it is in.
    const NodeId made = first_mentions[variable].value_or(read != nullptr ? 0 : id);
    first_mentions[variable] = made;
    variable_ends_[variable] = std::max({variable_ends_[variable], last_uses_[id], scopes.needed_until(id, made)});
  }
  find_peak(module);
}

void Lifetimes::find_peak(const Module& module) {
  std::vector<int64_t> freed_after(module.nodes.size());
  std::vector<bool> assigned(module.variables.size());
  int64_t live = 0;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    int64_t bytes = 0;
    if (const auto* assign = node.as<Assign>()) {
      const VariableInfo& variable = module.variables[assign->variable];
      if (!variable.initial && !assigned[assign->variable]) bytes = variable.type.bytes();
      assigned[assign->variable] = true;
      freed_after[variable_ends_[assign->variable]] += bytes;
    } else if (!node.is_free() && node.as<Read>() == nullptr) {
      bytes = node.type.bytes();
      freed_after[last_uses_[id]] += bytes;
    }
    live += bytes;
    // An element-wise result can take the place of an input.
    const int64_t reused = node.as<Elementwise>() != nullptr ? std::min(bytes, freed_after[id]) : 0;
    peak_bytes_ = std::max(peak_bytes_, live - reused);
    live -= freed_after[id];
  }
}

}  // namespace ipusim::compiler
