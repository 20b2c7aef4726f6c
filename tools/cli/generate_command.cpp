#include "tools/cli/generate_command.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <set>

#include "support/files.hpp"
#include "tools/generate/generators.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::cli {
namespace {

struct GenerateCommand {
  std::string kind;
  std::string output;
  generate::ParameterValues parameters;
  bool no_weights = false;
  bool json = false;
};

void execute(const GenerateCommand& command) {
  generate::ParameterValues parameters = command.parameters;
  if (command.no_weights) generate::leave_out_weights(parameters);
  const generate::Model model = generate::generate_model(command.kind, parameters);
  write_file(command.output, std::array{std::as_bytes(std::span(model.content))});
  if (command.json) {
    set_json_result({{"model", command.output}, {"weights", model.weights}});
  } else {
    fmt::print("wrote {}, with {} weights\n", command.output, model.weights);
  }
}

std::string value_form(const generate::Parameter& parameter) {
  std::vector<std::string_view> forms;
  if (parameter.most > 0) forms.emplace_back(parameter.most_items > 1 ? "N,..." : "N");
  std::ranges::copy_if(parameter.words, std::back_inserter(forms), [](std::string_view word) { return !word.empty(); });
  return fmt::format("{}", fmt::join(forms, "|"));
}

/// Names the kinds that have a parameter, with the value that each gives it.
std::string defaults_of(std::string_view name) {
  std::map<std::string_view, std::vector<std::string_view>> kinds;
  for (const generate::Generator& generator : generate::generators()) {
    const auto parameter = std::ranges::find(generator.parameters, name, &generate::Parameter::name);
    if (parameter != generator.parameters.end()) kinds[parameter->fallback].push_back(generator.name);
  }
  std::vector<std::string> parts;
  parts.reserve(kinds.size());
  for (const auto& [value, names] : kinds) {
    const bool all = names.size() == generate::generators().size();
    parts.push_back(all ? std::string(value) : fmt::format("{} for {}", value, fmt::join(names, ", ")));
  }
  return fmt::format("Default: {}", fmt::join(parts, "; "));
}

}  // namespace

void add_generate_command(Parser parent) {
  const auto command = std::make_shared<GenerateCommand>();
  Parser app =
      parent.add_subcommand("generate", "Write an ONNX model with seeded weights", [command] { execute(*command); });
  std::vector<std::string> kinds(generate::generators().size());
  std::ranges::transform(generate::generators(), kinds.begin(), &generate::Generator::name);
  app.add_option("kind", command->kind, "The kind of model").required().one_of(kinds);
  app.add_option("-o,--output", command->output, "MODEL.onnx").required().type_name("FILE");
  std::set<std::string> added;
  for (const generate::Generator& generator : generate::generators()) {
    for (const generate::Parameter& parameter : generator.parameters) {
      const std::string name(parameter.name);
      if (!added.insert(name).second) continue;
      const auto store = [command, name](const std::string& text) { command->parameters[name] = text; };
      app.add_function("--" + name, store, defaults_of(name)).type_name(value_form(parameter));
    }
  }
  app.add_flag("--no-weights", command->no_weights, "Give the weights no values, for timing-only runs");
  app.add_flag("--json", command->json, "Print one JSON object");
}

}  // namespace ipusim::cli
