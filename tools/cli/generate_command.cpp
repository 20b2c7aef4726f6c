#include "tools/cli/generate_command.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "support/files.hpp"
#include "tools/generate/transformer.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::cli {
namespace {

struct GenerateCommand {
  std::string kind;
  std::string output;
  std::map<std::string, std::string> parameters;
  bool json = false;
};

void execute(const GenerateCommand& command) {
  const generate::Transformer model(command.parameters);
  const std::string content = model.onnx();
  write_file(command.output, std::array{std::as_bytes(std::span(content))});
  if (command.json) {
    set_json_result({{"model", command.output}, {"weights", model.weight_count()}});
  } else {
    fmt::print("wrote {}, with {} weights\n", command.output, model.weight_count());
  }
}

}  // namespace

void add_generate_command(Parser parent) {
  const auto command = std::make_shared<GenerateCommand>();
  Parser app =
      parent.add_subcommand("generate", "Write an ONNX model with seeded weights", [command] { execute(*command); });
  app.add_option("kind", command->kind, "The kind of model").required().one_of({"transformer"});
  app.add_option("-o,--output", command->output, "MODEL.onnx").required().type_name("FILE");
  for (const generate::Parameter& parameter : generate::transformer_parameters) {
    const std::string name(parameter.name);
    std::string& value = command->parameters[name];
    value = parameter.fallback;
    app.add_option("--" + name, value, "")
        .type_name(parameter.most > 0 ? "N" : fmt::format("{}", fmt::join(parameter.words, "|")))
        .show_default();
  }
  app.add_flag("--json", command->json, "Print one JSON object");
}

}  // namespace ipusim::cli
