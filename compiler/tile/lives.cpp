#include "compiler/tile/lives.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace ipusim::compiler {
namespace {

template <typename Visit>
void for_each_buffer(const Step& step, Visit visit) {
  if (const auto* set = std::get_if<ComputeSet>(&step.action)) {
    for (const Vertex& vertex : set->vertices) {
      for (const Vertex::Reference& reference : vertex.references) visit(reference.buffer);
    }
  } else if (const auto* exchange = std::get_if<Exchange>(&step.action)) {
    for (const Multicast& multicast : exchange->multicasts) {
      std::ranges::for_each(multicast.receivers, visit);
      for (const Multicast::Message& message : multicast.messages) visit(message.source);
    }
    for (const ExternalTransfer& transfer : exchange->external) {
      visit(transfer.buffer);
      if (transfer.rows) visit(transfer.rows->buffer);
    }
  } else {
    std::ranges::for_each(std::get<Control>(step.action).words, visit);
  }
}

class LifeFinder {
 public:
  explicit LifeFinder(const TileProgram& program)
      : program_(program),
        ends_(program.steps.size()),
        owners_(program.steps.size()),
        lives_{std::vector<Life>(program.buffers.size())} {
    find_scopes();
    if (!functions_.empty()) find_owners();
  }

  Lives run() {
    const auto steps = static_cast<uint32_t>(program_.steps.size());
    for (uint32_t step = 0; step < steps; ++step) {
      const Control* control = control_at(step);
      const uint32_t owner = owners_[step];
      std::vector<uint32_t>& loops = loops_[owner];
      if (control != nullptr && control->loops()) loops.push_back(step);
      for_each_buffer(program_.steps[step], [&](BufferId buffer) {
        if (lives_.buffers[buffer].function == owner) use(buffer, step, loops);
      });
      if (control != nullptr && control->kind == Control::Kind::invoke && owner == Life::outside)
        invoke(control->number, step, loops);
      if (!loops.empty() && ends_[loops.back()] == step) loops.pop_back();
    }
    // Lowering stops at a buffer that is too large, perhaps before a function's first call. Counting it as called where
    // it stands lets the allocation find and describe what does not fit.
    for (uint32_t step = 0; step < steps; ++step) {
      const Control* control = control_at(step);
      if (control != nullptr && control->kind == Control::Kind::function && !lives_.calls.contains(control->number))
        invoke(control->number, ends_[step] - 1, {});
    }
    for (BufferId buffer = 0; buffer < program_.buffers.size(); ++buffer) {
      if (program_.buffers[buffer].persistent) lives_.buffers[buffer] = {0, steps};
    }
    return std::move(lives_);
  }

 private:
  struct Function {
    /// Itself, and all that it may invoke.
    std::set<uint32_t> reached;
    /// Those that it uses, and others do too.
    std::vector<BufferId> shared;
  };

  [[nodiscard]] const Control* control_at(uint32_t step) const {
    return std::get_if<Control>(&program_.steps[step].action);
  }

  void find_scopes() {
    std::vector<uint32_t> open;
    for (uint32_t step = 0; step < owners_.size(); ++step) {
      uint32_t& owner = owners_[step] = open.empty() ? Life::outside : owners_[open.back()];
      const Control* control = control_at(step);
      if (control == nullptr) continue;
      if (control->kind == Control::Kind::function)
        functions_[owner = control->number].reached = {static_cast<uint32_t>(control->number)};
      if (control->kind == Control::Kind::invoke && owner != Life::outside) {
        const std::set<uint32_t>& further = functions_.at(control->number).reached;
        functions_[owner].reached.insert(further.begin(), further.end());
      }
      if (control->opens()) open.push_back(step);
      if (control->kind != Control::Kind::end) continue;
      ends_[open.back()] = step;
      open.pop_back();
    }
  }

  void find_owners() {
    std::vector<bool> seen(program_.buffers.size());
    for (uint32_t step = 0; step < owners_.size(); ++step) {
      for_each_buffer(program_.steps[step], [&](BufferId buffer) {
        uint32_t& function = lives_.buffers[buffer].function;
        // What an iteration leaves for the next, a call may also leave for the next call.
        const bool own = (!seen[buffer] || function == owners_[step]) && !program_.buffers[buffer].loops_back;
        function = own ? owners_[step] : Life::outside;
        seen[buffer] = true;
      });
    }
    std::vector<uint32_t> listed_by(program_.buffers.size(), Life::outside);
    for (uint32_t step = 0; step < owners_.size(); ++step) {
      if (owners_[step] == Life::outside) continue;
      for_each_buffer(program_.steps[step], [&](BufferId buffer) {
        if (lives_.buffers[buffer].function != Life::outside || program_.buffers[buffer].persistent) return;
        if (std::exchange(listed_by[buffer], owners_[step]) != owners_[step])
          functions_[owners_[step]].shared.push_back(buffer);
      });
    }
  }

  /// What enters a loop is needed again by its next pass, so it lives to the loop's end.
  void extend(Life& life, uint32_t step, const std::vector<uint32_t>& loops) const {
    life.first = std::min(life.first, step);
    const auto entered = std::ranges::lower_bound(loops, life.first);
    life.last = std::max(life.last, entered == loops.end() ? step : ends_[*entered]);
  }

  void use(BufferId buffer, uint32_t step, const std::vector<uint32_t>& loops) {
    extend(lives_.buffers[buffer], program_.buffers[buffer].loops_back && !loops.empty() ? loops.front() : step, loops);
    extend(lives_.buffers[buffer], step, loops);
  }

  void invoke(uint32_t number, uint32_t step, const std::vector<uint32_t>& loops) {
    for (const uint32_t function : functions_.at(number).reached) {
      std::vector<uint32_t>& calls = lives_.calls[function];
      calls.insert(std::ranges::upper_bound(calls, step), step);
      for (const BufferId buffer : functions_.at(function).shared) use(buffer, step, loops);
    }
  }

  const TileProgram& program_;
  /// By step: the end of the scope that it opens, and the function that it is in.
  std::vector<uint32_t> ends_;
  std::vector<uint32_t> owners_;
  std::map<uint32_t, Function> functions_;
  /// The open ones, by function.
  std::map<uint32_t, std::vector<uint32_t>> loops_;
  Lives lives_;
};

}  // namespace

Lives find_lives(const TileProgram& program) { return LifeFinder(program).run(); }

}  // namespace ipusim::compiler
