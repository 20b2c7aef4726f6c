#pragma once

#include <string>
#include <utility>

#include "support/internal_error.hpp"

namespace ipusim::compiler {

/// Importing can go on once this input of the model is a constant.
class InputNeeded : public InputError {
 public:
  InputNeeded(std::string input, std::string_view message) : InputError("{}", message), input_(std::move(input)) {}

  [[nodiscard]] const std::string& input() const { return input_; }

 private:
  std::string input_;
};

/// Runs `action`, and puts `place` before the message of an InputError. An InternalError names it as its step.
template <typename Action>
auto at_place(std::string_view place, const Action& action) {
  try {
    return during(fmt::format("importing {}", place), action);
  } catch (const InputNeeded& error) {
    throw InputNeeded(error.input(), fmt::format("{}: {}", place, error.what()));
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
}

}  // namespace ipusim::compiler
