#pragma once

#include "tools/report/profile_file.hpp"

namespace ipusim::report {

/// What the rows of a table stand for; docs/profiles.md describes each.
enum class Grouping : uint8_t { layer, module, role, kind, operator_name, op };
inline constexpr auto grouping_names =
    std::to_array<std::string_view>({"layer", "module", "role", "kind", "operator", "op"});

/// The name of each op's group. For `kind`, which is a step's, it is the op's own name.
std::vector<std::string> groups_of_ops(const ProfileFile& profile, Grouping grouping);

}  // namespace ipusim::report
