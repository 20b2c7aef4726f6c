#pragma once

#include <string>
#include <vector>

namespace ipusim::sweep {

/// The command that runs a module of the Python package, which reads its request from `attachment_path`. The
/// interpreter is IPUSIM_PYTHON, or else that of the checkout in which `program` was built, or else `python3`.
std::vector<std::string> python_command(const std::string& program, const std::string& module);

}  // namespace ipusim::sweep
