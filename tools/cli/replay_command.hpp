#pragma once

#include "tools/cli/bring_up_commands.hpp"

namespace ipusim::cli {

void add_replay_command(const AddCommand& add);

}  // namespace ipusim::cli
