#pragma once

#include <sstream>

#include "tests/tools/command.hpp"

namespace ipusim::test {

inline std::string plugin(const std::string& name) { return PLUGIN_FOLDER "/" + name + ".so"; }

/// A command on `small`, with these settings.
inline Words with(Words command, const Words& settings) {
  command.insert(command.end(), {"--config", "small"});
  for (const std::string& setting : settings) command.insert(command.end(), {"--set", setting});
  return command;
}

/// Classifies the demo's images, or with `one` a random one.
inline Words digits(bool one = true) {
  const auto folder = source_folder() / "examples/digits";
  if (one) return {"run", folder / "digits.onnx", "--shape", "images=1x1x8x8", "--random-inputs"};
  return {"run", folder / "digits.onnx", "--input", "images=" + (folder / "images.npy").string()};
}

/// Without its header.
inline std::vector<nlohmann::json> transactions_in(const std::string& path) {
  std::vector<nlohmann::json> lines;
  std::istringstream text(content_of(path));
  for (std::string line; std::getline(text, line);) lines.push_back(nlohmann::json::parse(line));
  return {lines.begin() + 1, lines.end()};
}

}  // namespace ipusim::test
