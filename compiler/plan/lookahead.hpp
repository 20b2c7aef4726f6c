#pragma once

#include <set>

#include "compiler/plan/planning.hpp"
#include "compiler/plan/product_cost.hpp"

namespace ipusim::compiler {

/// Describes a contraction. An operand whose node has not been planned yet, or assumed, is left unknown.
Product product_of(const Planning& planning, const Node& node);

/// Estimates what a result's layout will cost its users: the element-wise operations and reductions that follow it, up
/// to and including the next products.
class Lookahead {
 public:
  /// It is for the result of the node that is being planned.
  explicit Lookahead(const Planning& planning);

  [[nodiscard]] bool has_users() const { return !users_.empty(); }
  /// The cycles of those users, if the result has this grid.
  [[nodiscard]] double cycles(Layout grid) const;

 private:
  struct User {
    NodeId id;
    /// Its first input of full size that comes from the result.
    size_t input;
    /// It also takes a tensor of full size that is still to be made, and will work where that is.
    bool waits = false;
  };

  [[nodiscard]] bool is_still_to_be_made(NodeId input, int64_t elements) const;
  [[nodiscard]] double moving_cycles(const View& view, const Layout& grid) const;
  [[nodiscard]] double elementwise_cycles(const User& user, StorageMap::Trial& trial) const;
  [[nodiscard]] double reduction_cycles(const User& user) const;

  const Planning& planning_;
  int64_t working_bytes_;
  /// The nodes whose layout follows from the result's.
  std::set<NodeId> reached_;
  std::vector<User> users_;
};

}  // namespace ipusim::compiler
