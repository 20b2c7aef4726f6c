#include "tools/cli/help.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

namespace ipusim::cli {
namespace {

/// A subcommand's example is the first here that has its name after "ipusim ".
constexpr auto examples = std::to_array<std::string_view>({
    "ipusim run model.onnx --random-inputs --set chip.tiles=256",
    "ipusim compile model.onnx -o model.ipux",
    "ipusim exec program.elf --tiles 4",
    "ipusim bench transfer --from 0:0 --to 0:1 --bytes 4096",
    "ipusim bench broadcast --tiles 16 --bytes 1024",
    "ipusim bench gather --tiles 16 --bytes 1024",
    "ipusim bench scatter --tiles 16 --bytes 1024",
    "ipusim bench all-to-all --tiles 16 --bytes 64",
    "ipusim bench permute --tiles 16 --bytes 1024",
    "ipusim bench link --from 0 --to 1 --bytes 65536",
    "ipusim bench host --direction in --bytes 65536",
    "ipusim bench memory --kernel triad",
    "ipusim bench flops --dtype f16",
    "ipusim bench matmul --m 256 --k 256 --n 256 --dtype f16",
    "ipusim bench all-reduce --replicas 4 --bytes 65536",
    "ipusim validate --json",
    "ipusim report profile-folder",
    "ipusim sweep study.yaml --output results",
    "ipusim generate transformer --layers 2 -o model.onnx",
    "ipusim info --config small",
    "ipusim reset --device /tmp/ipu0",
    "ipusim memtest --config small",
    "ipusim linktest --config pod4",
    "ipusim inject --device /tmp/ipu0 '{kind: hung_tile, cycle: 1000}'",
    "ipusim debug program.elf --port 1234",
    "ipusim conformance --config small --junit results.xml",
    "ipusim replay recording.jsonl",
    "ipusim serve --socket /tmp/ipu0 --config pod4",
    "source <(ipusim completion bash)",
});

/// Calls `visit(app, path)` for it and all below it, where a path is like "ipusim bench link".
void walk(CLI::App& app, const std::string& path, const std::function<void(CLI::App&, const std::string&)>& visit) {
  visit(app, path);
  for (CLI::App* child : app.get_subcommands({})) walk(*child, path + " " + child->get_name(), visit);
}

std::vector<std::string> words_of(const CLI::App& app) {
  std::vector<std::string> words;
  for (const CLI::App* child : app.get_subcommands({})) words.push_back(child->get_name());
  for (const CLI::App* level = &app; level != nullptr;
       level = level->get_fallthrough() ? level->get_parent() : nullptr) {
    for (const CLI::Option* option : level->get_options()) {
      for (const std::string& name : option->get_lnames()) words.push_back("--" + name);
    }
  }
  return words;
}

/// Where it offers nothing, the shell offers files.
constexpr std::string_view script = R"(_ipusim() {{
  local at=ipusim word words typed=${{COMP_WORDS[COMP_CWORD]}}
  for word in "${{COMP_WORDS[@]:1:$((COMP_CWORD - 1))}}"; do
    case "$at $word" in {}) at="$at $word" ;; esac
  done
  case $at in
{}  esac
  COMPREPLY=()
  for word in $(compgen -W "$words" -- "$typed"); do
    if [[ $word != -* || $typed == -* ]]; then COMPREPLY+=("$word"); fi
  done
}}
complete -o default -F _ipusim ipusim
)";

void print_completion(CLI::App& app, const std::string& shell) {
  std::vector<std::string> paths;
  std::string cases;
  walk(app, "ipusim", [&](CLI::App& level, const std::string& path) {
    paths.push_back(fmt::format("'{}'", path));
    cases += fmt::format("    '{}') words='{}' ;;\n", path, fmt::join(words_of(level), " "));
  });
  if (shell == "zsh")
    fmt::print("autoload -U compinit bashcompinit\n(( $+functions[compdef] )) || compinit\nbashcompinit\n");
  fmt::print(script, fmt::join(paths, "|"), cases);
}

}  // namespace

void complete_help(CLI::App& app) {
  app.add_subcommand("completion", "Print a script that completes commands and options in a shell")
      ->add_option_function<std::string>("shell", [&app](const std::string& shell) { print_completion(app, shell); })
      ->required()
      ->check(CLI::IsMember({"bash", "zsh"}));
  walk(app, "ipusim", [](CLI::App& level, const std::string& path) {
    for (const std::string_view example : examples) {
      if (example.find(path + " ") == std::string_view::npos) continue;
      level.footer(fmt::format("Example:\n  {}", example));
      return;
    }
  });
}

}  // namespace ipusim::cli
