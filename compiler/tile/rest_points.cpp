#include "compiler/tile/rest_points.hpp"

#include <algorithm>

namespace ipusim::compiler {
namespace {

/// What has been seen so far of a loop, or of a whole program.
struct Scope {
  std::optional<size_t> first_transfer;
  bool has_own_transfers = false;
  /// Those of the loops inside.
  std::vector<size_t> rest_points;
};

}  // namespace

std::vector<bool> rest_points(const TileProgram& program) {
  std::vector<Scope> scopes(1);
  std::vector<bool> open_is_loop;
  for (size_t step = 0; step < program.steps.size(); ++step) {
    if (const auto* exchange = std::get_if<Exchange>(&program.steps[step].action)) {
      const auto is_stream = [](const ExternalTransfer& transfer) { return isa::is_stream(transfer.descriptor.kind); };
      if (std::ranges::none_of(exchange->external, is_stream)) continue;
      for (Scope& scope : scopes) scope.first_transfer = scope.first_transfer.value_or(step);
      scopes.back().has_own_transfers = true;
    }
    const auto* control = std::get_if<Control>(&program.steps[step].action);
    if (control == nullptr || (!control->opens() && control->kind != Control::Kind::end)) continue;
    if (control->opens()) {
      open_is_loop.push_back(control->loops());
      if (open_is_loop.back()) scopes.emplace_back();
      continue;
    }
    if (open_is_loop.back()) {
      Scope closed = std::move(scopes.back());
      scopes.pop_back();
      if (closed.has_own_transfers) closed.rest_points = {closed.first_transfer.value()};
      scopes.back().rest_points.insert(scopes.back().rest_points.end(), closed.rest_points.begin(),
                                       closed.rest_points.end());
    }
    open_is_loop.pop_back();
  }
  std::vector<bool> rests(program.steps.size());
  for (const size_t step : scopes.front().rest_points) rests[step] = true;
  return rests;
}

}  // namespace ipusim::compiler
