#pragma once

#include <yaml-cpp/yaml.h>

#include <string>

namespace ipusim {

/// As "name:line:column".
std::string yaml_place(const std::string& name, const YAML::Mark& mark);

/// The text's one document. Throws InputError, with its place in the file `name`, if it is malformed or has a second.
YAML::Node parse_yaml(const std::string& name, std::string text);

}  // namespace ipusim
