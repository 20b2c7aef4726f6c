#include "compiler/plan/carried_temporaries.hpp"

#include "compiler/graph/fingerprint.hpp"

namespace ipusim::compiler {
namespace {

/// Follows which variables have certainly been assigned at each node.
class CarriedFinder {
 public:
  explicit CarriedFinder(const Module& module) : module_(module), carried_(module.variables.size()) {}

  std::vector<bool> run() {
    for (const Node& node : module_.nodes) {
      if (node.as<Begin>() != nullptr) open_.push_back({&node});
      if (node.as<End>() != nullptr) close_scope();
      if (node.as<ExitUnless>() != nullptr) open_.back().may_end_early = true;
      if (const auto* read = node.as<Read>()) note_read(read->variable);
      if (const auto* assign = node.as<Assign>()) note_assignment(assign->variable);
      if (const auto* invoke = node.as<Invoke>()) {
        const Scope& function = functions_.at(invoke->function);
        for (const uint32_t variable : function.needed) note_read(variable);
        for (const uint32_t variable : function.assigned_at_end) note_assignment(variable);
      }
    }
    return std::move(carried_);
  }

 private:
  struct Scope {
    const Node* begin;
    /// The variables that the scope has assigned so far, and those of them that are assigned however it ends.
    std::set<uint32_t> assigned;
    std::set<uint32_t> assigned_at_end;
    bool may_end_early = false;
    /// For a function: the variables whose values it takes from its callers.
    std::set<uint32_t> needed;
    /// The Begin of the latest branch directly in this scope, and what that branch assigns.
    const Node* last_branch = nullptr;
    std::set<uint32_t> assigned_in_last_branch;

    [[nodiscard]] const Begin& op() const { return std::get<Begin>(begin->op); }
  };

  void note_read(uint32_t variable) {
    for (auto scope = open_.rbegin(); scope != open_.rend(); ++scope) {
      if (scope->assigned.contains(variable)) return;
      if (scope->op().kind != Begin::Kind::function) continue;
      scope->needed.insert(variable);
      return;
    }
    carried_[variable] = true;
  }

  void note_assignment(uint32_t variable) {
    open_.back().assigned.insert(variable);
    if (!open_.back().may_end_early) open_.back().assigned_at_end.insert(variable);
  }

  void close_scope() {
    Scope closed = std::move(open_.back());
    open_.pop_back();
    switch (closed.op().kind) {
      case Begin::Kind::program: return;
      case Begin::Kind::function: functions_[closed.op().first] = std::move(closed); return;
      case Begin::Kind::branch: return close_branch(closed);
      case Begin::Kind::passes:
        // In an iteration that a pipeline's stage sits out, what is read of its values is never used.
        open_.back().assigned.merge(closed.assigned);
        return;
      case Begin::Kind::repeat:
      case Begin::Kind::loop:
        // A loop that runs no iteration assigns nothing.
        if (closed.op().kind == Begin::Kind::repeat && (!closed.begin->inputs.empty() || closed.op().count == 0))
          return;
        for (const uint32_t variable : closed.assigned_at_end) note_assignment(variable);
    }
  }

  /// Of two branches with opposite conditions, one always runs.
  void close_branch(Scope& closed) {
    Scope& outer = open_.back();
    if (outer.last_branch != nullptr && is_negation(closed.begin->inputs[0], outer.last_branch->inputs[0])) {
      for (const uint32_t variable : closed.assigned_at_end) {
        if (outer.assigned_in_last_branch.contains(variable)) note_assignment(variable);
      }
    }
    outer.last_branch = closed.begin;
    outer.assigned_in_last_branch = std::move(closed.assigned_at_end);
  }

  /// The node behind any views that only reshape or broadcast its one element.
  [[nodiscard]] const Node& scalar_behind(NodeId id) const {
    const Node* node = &module_.nodes[id];
    while (node->as<Strided>() != nullptr && module_.nodes[node->inputs[0]].type.elements() == 1)
      node = &module_.nodes[node->inputs[0]];
    return *node;
  }

  /// Whether `opposite` compares `condition` with false.
  [[nodiscard]] bool is_negation(NodeId opposite, NodeId condition) const {
    const Node& node = scalar_behind(opposite);
    const auto* formula = node.as<Elementwise>();
    if (formula == nullptr || formula->steps.size() != 1 || formula->steps[0].op != ScalarOp::equal ||
        node.inputs.size() != 2)
      return false;
    const Node& other = scalar_behind(node.inputs[1]);
    return &scalar_behind(node.inputs[0]) == &scalar_behind(condition) && is_literal(other) &&
           other.as<Constant>()->value.real(0) == 0;
  }

  const Module& module_;
  std::vector<bool> carried_;
  std::vector<Scope> open_;
  std::map<uint32_t, Scope> functions_;
};

}  // namespace

std::vector<bool> carried_temporaries(const Module& module) { return CarriedFinder(module).run(); }

}  // namespace ipusim::compiler
