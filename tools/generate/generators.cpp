#include "tools/generate/generators.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/named.hpp"
#include "tools/generate/encoders.hpp"
#include "tools/generate/resnet.hpp"
#include "tools/generate/transformer.hpp"

namespace ipusim::generate {
namespace {

using Parameters = std::vector<Parameter>;

constexpr Parameter size_parameter(std::string_view name, std::string_view fallback, int64_t most = 1 << 16) {
  return {.name = name, .least = 1, .most = most, .fallback = fallback};
}

/// Adds the parameters that every network has.
Parameters network_with(Parameters own, const Parameters& more) {
  own.insert(own.end(), more.begin(), more.end());
  own.insert(own.end(), {size_parameter("batch", "1"), type_parameter, seed_parameter});
  return own;
}

Parameters encoder_parameters(std::string_view layers, std::string_view width, std::string_view heads) {
  return {size_parameter("layers", layers, 1024),
          size_parameter("width", width),
          size_parameter("heads", heads, 1024),
          {.name = "hidden", .least = 1, .most = 1 << 18, .words = {"auto"}, .fallback = "auto"}};
}

Parameters text_parameters() {
  return {size_parameter("sequence", "128"), size_parameter("vocabulary", "30522", 1 << 24)};
}

Parameters image_parameters(Parameter own) {
  return {own,
          size_parameter("image", "224", 1 << 14),
          size_parameter("classes", "1000", 1 << 24),
          {.name = "images", .words = {"auto", "f32", "f16"}, .fallback = "auto"}};
}

}  // namespace

const std::vector<Generator>& generators() {
  constexpr Parameter depths{.name = "depths", .least = 1, .most = 256, .fallback = "3,4,6,3", .most_items = 8};
  static const std::vector<Generator> all = {
      {"transformer",
       {transformer_parameters.begin(), transformer_parameters.end()},
       [](const Settings& settings) { return Transformer(settings.values()).model(); }},
      {"resnet50", network_with({size_parameter("width", "64")}, image_parameters(depths)), resnet},
      {"bert-base", network_with(encoder_parameters("12", "768", "12"), text_parameters()), bert},
      {"bert-large", network_with(encoder_parameters("24", "1024", "16"), text_parameters()), bert},
      {"vit-b16", network_with(encoder_parameters("12", "768", "12"), image_parameters(size_parameter("patch", "16"))),
       vision_transformer},
  };
  return all;
}

const Generator& generator_named(std::string_view kind) {
  return generators()[index_named(generators(), kind, "generator")];
}

Model generate_model(std::string_view kind, const ParameterValues& values) {
  const Generator& generator = generator_named(kind);
  std::vector<std::string_view> names(generator.parameters.size());
  std::ranges::transform(generator.parameters, names.begin(), &Parameter::name);
  for (const auto& [name, value] : values) {
    if (std::ranges::count(names, name) == 0)
      throw InputError("{} has no parameter '{}'; it has {}", kind, name, fmt::join(names, ", "));
  }
  return generator.build(Settings(generator.parameters, values));
}

}  // namespace ipusim::generate
