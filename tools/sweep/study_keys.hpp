#pragma once

// The keys of a sweep's file that say which of its points matter. Each function throws InputError with the place.

#include <set>

#include "tools/sweep/sweep.hpp"
#include "tools/sweep/yaml_file.hpp"

namespace ipusim::sweep {

void read_limits(const YamlFile& file, const YamlFile::Entry& section, Sweep& sweep);
void read_search(const YamlFile& file, const YamlFile::Entry& section, Sweep& sweep);
/// The sweep's kind of workload must be known.
void read_objectives(const YamlFile& file, const YamlFile::Entry& entry, Sweep& sweep);

/// These two need all the sweep's axes.
void read_ties(const YamlFile& file, const YamlFile::Entry& entry, Sweep& sweep);
/// `swept` names those that the file gives several values, even if the command line has fixed them. One point can
/// therefore be run again alone, with the same plan.
void read_reuse(const YamlFile& file, const YamlFile::Entry& entry, const std::set<std::string>& swept, Sweep& sweep);

}  // namespace ipusim::sweep
