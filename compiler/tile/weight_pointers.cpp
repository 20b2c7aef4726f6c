#include "compiler/tile/weight_pointers.hpp"

#include <algorithm>

namespace ipusim::compiler {

WeightPointers::WeightPointers(const TileProgram& program, std::span<CommandWriter> writers, TileAddress image,
                               std::function<uint32_t(BufferId)> address)
    : program_(program),
      writers_(writers),
      image_(image),
      address_(std::move(address)),
      replaced_(program.buffers.size()) {
  for (const Step& step : program.steps) {
    const auto* call = std::get_if<Control>(&step.action);
    if (call == nullptr || !call->gives_operands()) continue;
    Function& function = functions_.try_emplace(call->number, Function{call}).first->second;
    function.last_call = call;
    function.pointers.resize(program.tiles);
    for (uint32_t index = 0; index < call->weights.size(); ++index) {
      const BufferId named = function.first_call->weights[index];
      if (call->weights[index] == named) continue;
      replaced_[named] = true;
      function.weights.try_emplace(named, index);
    }
    for (uint32_t index = 0; index < call->remote_buffers.size(); ++index) {
      const uint32_t named = function.first_call->remote_buffers[index];
      if (call->remote_buffers[index] != named)
        function.remote_buffers.try_emplace(named, call->weights.size() + index);
    }
  }
}

WeightPointers::Function* WeightPointers::open_function() const {
  const auto open = std::ranges::find_if(scopes_, [](const Function* function) { return function != nullptr; });
  return open == scopes_.end() ? nullptr : *open;
}

uint32_t WeightPointers::value_in(const Control& call, const Pointer& pointer) const {
  const size_t weights = call.weights.size();
  return pointer.weight < weights ? address_(call.weights[pointer.weight])
                                  : call.remote_buffers[pointer.weight - weights];
}

void WeightPointers::note(BufferId buffer, uint32_t position) {
  Function* const function = open_function();
  if (function != nullptr && function->weights.contains(buffer))
    function->pointers[program_.tile_of(buffer).value].push_back({function->weights.at(buffer), position});
}

void WeightPointers::note_remote(uint32_t buffer, TileId tile, uint32_t position) {
  Function* const function = open_function();
  if (function != nullptr && function->remote_buffers.contains(buffer))
    function->pointers[tile.value].push_back({function->remote_buffers.at(buffer), position});
}

void WeightPointers::before(const Control& control) {
  if (!control.gives_operands()) return;
  const Function& function = functions_.at(control.number);
  const auto distance_of = [&](const Pointer& pointer) {
    return value_in(control, pointer) - value_in(*function.last_call, pointer);
  };
  for (size_t tile = 0; tile < writers_.size(); ++tile) {
    CommandWriter& writer = writers_[tile];
    const std::vector<Pointer>& pointers = function.pointers[tile];
    for (uint32_t first = 0, end = 1; first < pointers.size(); first = end++) {
      const uint32_t distance = distance_of(pointers[first]);
      while (end < pointers.size() && distance_of(pointers[end]) == distance) ++end;
      const uint32_t entry = function.tables[tile] + first * (sizeof(abi::RebasedWord) / 4);
      const uint32_t start = writer.open(abi::Command::rebase, {entry - writer.position(), distance});
      writer[start] = abi::command_word(abi::Command::rebase, end - first);
    }
  }
}

void WeightPointers::after(const Control& control) {
  if (control.opens()) {
    const auto function = control.kind == Control::Kind::function ? functions_.find(control.number) : functions_.end();
    scopes_.push_back(function == functions_.end() ? nullptr : &function->second);
  } else if (control.kind == Control::Kind::end) {
    if (scopes_.back() != nullptr) write_tables(*scopes_.back());
    scopes_.pop_back();
  }
}

void WeightPointers::write_tables(Function& function) {
  function.tables.resize(writers_.size());
  for (size_t tile = 0; tile < writers_.size(); ++tile) {
    std::vector<Pointer>& pointers = function.pointers[tile];
    if (pointers.empty()) continue;
    std::ranges::stable_sort(pointers, {}, &Pointer::weight);
    CommandWriter& writer = writers_[tile];
    const uint32_t jump = writer.open(abi::Command::jump, {0});
    function.tables[tile] = writer.position();
    for (const Pointer& pointer : pointers) {
      const uint32_t distance = value_in(*function.last_call, pointer) - value_in(*function.first_call, pointer);
      writer.append(std::array{image_.value + 4 * pointer.position, writer[pointer.position] + distance});
    }
    writer[jump + 1] = writer.position() - jump;
  }
}

}  // namespace ipusim::compiler
