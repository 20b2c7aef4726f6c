#include "compiler/ops/scans.hpp"

#include "compiler/ops/axes.hpp"
#include "compiler/ops/functions.hpp"

namespace ipusim::compiler {
namespace {

/// The scan of a commutative operation.
Tensor accumulated(Tensor x, int64_t axis, double identity, Tensor (*combine)(Tensor, Tensor)) {
  const auto step = [combine](Tensor earlier, Tensor later) { return combine(later, earlier); };
  return in_single_precision(x, [&](Tensor wide) { return running_total(wide, axis, step, identity); });
}

}  // namespace

Tensors running_totals(Tensors values, int64_t axis,
                       const std::function<Tensors(const Tensors&, const Tensors&)>& combine,
                       std::optional<double> identity) {
  const int64_t extent = extent_of(values.at(0), axis);
  Tensors fills;
  if (identity) {
    for (const Tensor& x : values) fills.push_back(x.graph().filled({x.dtype(), {}}, *identity));
  }
  const auto each = [&](const auto& function) {
    Tensors results;
    for (size_t i = 0; i < values.size(); ++i) results.push_back(function(i));
    return results;
  };
  for (int64_t reach = 1; reach < extent; reach *= 2) {
    if (identity) {
      values = combine(each([&](size_t i) { return pad(values[i], axis, reach, -reach, fills[i]); }), values);
    } else {
      const Tensors earlier = each([&](size_t i) { return slice(values[i], axis, 0, extent - reach); });
      const Tensors totals = combine(earlier, each([&](size_t i) { return slice(values[i], axis, reach, extent); }));
      values = each([&](size_t i) { return concat({slice(values[i], axis, 0, reach), totals.at(i)}, axis); });
    }
  }
  return values;
}

Tensor running_total(Tensor x, int64_t axis, const std::function<Tensor(Tensor, Tensor)>& combine,
                     std::optional<double> identity) {
  const auto step = [&](const Tensors& earlier, const Tensors& later) {
    return Tensors{combine(earlier[0], later[0])};
  };
  return running_totals({x}, axis, step, identity)[0];
}

Tensor cumulative_sum(Tensor x, int64_t axis) {
  return accumulated(x, axis, 0, [](Tensor a, Tensor b) { return a + b; });
}

Tensor cumulative_product(Tensor x, int64_t axis) {
  return accumulated(x, axis, 1, [](Tensor a, Tensor b) { return a * b; });
}

Tensor cumulative_log_sum_exp(Tensor x, int64_t axis) {
  return accumulated(x, axis, lowest_value(x.dtype()), [](Tensor a, Tensor b) { return log_add_exp(a, b); });
}

}  // namespace ipusim::compiler
