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
    "cp -r \"$(ipusim locate examples)\" .",
    "source <(ipusim completion bash)",
});

/// Calls `visit(app, path)` for the command and every subcommand below it, where a path is like "ipusim bench link".
void walk(Parser app, const std::string& path, const std::function<void(Parser, const std::string&)>& visit) {
  visit(app, path);
  for (const Parser& child : app.subcommands()) walk(child, path + " " + child.name(), visit);
}

/// The subcommands and options that may follow a command.
std::vector<std::string> words_of(Parser app) {
  std::vector<std::string> words;
  for (const Parser& child : app.subcommands()) words.push_back(child.name());
  for (const std::string& option : app.long_options()) words.push_back(option);
  return words;
}

/// The completion script. Where it offers no word, the shell offers the names of files.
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

void print_completion(Parser app, const std::string& shell) {
  std::vector<std::string> paths;
  std::string cases;
  walk(app, "ipusim", [&](Parser level, const std::string& path) {
    paths.push_back(fmt::format("'{}'", path));
    cases += fmt::format("    '{}') words='{}' ;;\n", path, fmt::join(words_of(level), " "));
  });
  if (shell == "zsh")
    fmt::print("autoload -U compinit bashcompinit\n(( $+functions[compdef] )) || compinit\nbashcompinit\n");
  fmt::print(script, fmt::join(paths, "|"), cases);
}

}  // namespace

void complete_help(Parser app) {
  app.add_subcommand("completion", "Print a script that completes commands and options in a shell")
      .add_function("shell", [app](const std::string& shell) { print_completion(app, shell); })
      .required()
      .one_of({"bash", "zsh"});
  walk(app, "ipusim", [](Parser level, const std::string& path) {
    for (const std::string_view example : examples) {
      if (example.find(path + " ") == std::string_view::npos) continue;
      level.set_footer(fmt::format("Example:\n  {}", example));
      return;
    }
  });
}

}  // namespace ipusim::cli
