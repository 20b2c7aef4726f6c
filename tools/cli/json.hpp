#pragma once

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace ipusim::cli {

using Json = nlohmann::ordered_json;

/// Bytes that are not UTF-8, which a tile can print and a name can hold, become U+FFFD.
inline void print_json(const Json& object) {
  fmt::print("{}\n", object.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace ipusim::cli
