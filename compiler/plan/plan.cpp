#include "compiler/plan/plan.hpp"

namespace ipusim::compiler {

Need Need::along(const Layout& work, size_t axis) {
  Need need{static_cast<int64_t>(axis)};
  const Cuts& cuts = work.cuts[axis];
  need.ranges.reserve(cuts.size() - 1);
  for (size_t part = 1; part < cuts.size(); ++part)
    need.ranges.push_back({cuts[part - 1], cuts[part] - cuts[part - 1]});
  return need;
}

NodePlan NodePlan::of(std::vector<Task> tasks) {
  const std::optional<StorageId> result = tasks.back().result;
  return {std::move(tasks), result};
}

NodePlan NodePlan::of(Task task) {
  std::vector<Task> tasks;
  tasks.push_back(std::move(task));
  return of(std::move(tasks));
}

}  // namespace ipusim::compiler
