#include "compiler/tile/control_writer.hpp"

namespace ipusim::compiler {

using abi::Command;
using Kind = Control::Kind;

void ControlWriter::write(const Control& control, const std::string& label) {
  if (control.opens()) open(control, label);
  if (control.kind == Kind::repeat) test(control, Command::count_down);
  if (control.kind == Kind::branch || control.kind == Kind::exit_unless) test(control, Command::jump_unless);
  if (control.kind == Kind::invoke) invoke(functions_.at(control.number));
  if (control.kind == Kind::end) close();
}

void ControlWriter::open(const Control& control, const std::string& label) {
  Scope scope{&control, {}, std::vector<std::vector<Exit>>(writers_.size())};
  const auto count = static_cast<uint32_t>(control.count.value_or(0));
  for (size_t tile = 0; tile < writers_.size(); ++tile) {
    CommandWriter& writer = writers_[tile];
    if (control.kind == Kind::program) {
      writer.begin_program(programs_.size(), image_.value);
    } else if (control.kind == Kind::function) {
      scope.exits[tile].push_back({writer.open(Command::jump, {0}), 1});
    } else if (control.kind == Kind::passes) {
      // The repeat's counter has the number of passes still to come.
      const Control& repeat = *scopes_.back().control;
      const uint32_t least = repeat.count.value() - control.number - count;
      scope.exits[tile].push_back(
          {writer.open(Command::jump_outside, {address_(repeat.words[tile]), 0, least, count}), 2});
    } else if (control.count) {
      writer.open(Command::set, {address_(control.words[tile]), count});
    }
    scope.starts.push_back(writer.position());
  }
  if (control.kind == Kind::program) programs_.push_back({label});
  scopes_.push_back(std::move(scope));
}

void ControlWriter::test(const Control& control, Command command) {
  for (size_t tile = 0; tile < writers_.size(); ++tile) {
    scopes_.back().exits[tile].push_back({writers_[tile].open(command, {address_(control.words[tile]), 0}), 2});
  }
}

void ControlWriter::invoke(const Scope& function) {
  constexpr uint32_t call_words = 5;
  for (size_t tile = 0; tile < writers_.size(); ++tile) {
    CommandWriter& writer = writers_[tile];
    const uint32_t back = function.returns[tile];
    writer.open(Command::set, {image_.value + 4 * (back + 1), writer.position() + call_words - back});
    writer.open(Command::jump, {function.starts[tile] - writer.position()});
  }
  scopes_.back().streams.insert(function.streams.begin(), function.streams.end());
}

void ControlWriter::close() {
  Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  const Control& control = *scope.control;
  for (size_t tile = 0; tile < writers_.size(); ++tile) {
    CommandWriter& writer = writers_[tile];
    if (control.kind == Kind::program) writer.open(Command::end);
    if (control.kind == Kind::function) scope.returns.push_back(writer.open(Command::jump, {0}));
    if (control.loops()) writer.open(Command::jump, {scope.starts[tile] - writer.position()});
    const uint32_t after = writer.position();
    for (const Exit& exit : scope.exits[tile]) writer[exit.command + exit.target_word] = after - exit.command;
  }
  if (control.kind == Kind::program) {
    programs_.back().streams.assign(scope.streams.begin(), scope.streams.end());
  } else if (control.kind == Kind::function) {
    functions_[control.number] = std::move(scope);
  } else {
    scopes_.back().streams.merge(scope.streams);
  }
}

}  // namespace ipusim::compiler
