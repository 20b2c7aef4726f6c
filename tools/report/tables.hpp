#pragma once

// A profile's steps, added up by layer or by another grouping. The page, the CSV file and Python all show these rows.

#include <nlohmann/json_fwd.hpp>

#include "tools/report/groupings.hpp"

namespace ipusim::report {

/// An array with an object for each row, in the order in which the program first reaches them. docs/profiles.md lists
/// their keys, whose value is null where the profile does not tell. Without a `chip`, it covers them all.
nlohmann::ordered_json table_of(const ProfileFile& profile, Grouping grouping, std::optional<size_t> chip = {});

/// Such rows as a CSV file, and their main columns as lines for a person to read.
std::string table_as_csv(const nlohmann::ordered_json& rows);
std::string table_as_text(const nlohmann::ordered_json& rows);

}  // namespace ipusim::report
