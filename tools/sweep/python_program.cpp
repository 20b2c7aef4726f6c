#include "tools/sweep/python_program.hpp"

#include <cstdlib>
#include <filesystem>

#include "tools/sweep/child.hpp"

namespace ipusim::sweep {

std::vector<std::string> python_command(const std::string& program, const std::string& module) {
  const char* given = std::getenv("IPUSIM_PYTHON");
  const auto of_checkout =
      std::filesystem::path(program).parent_path().parent_path().parent_path() / ".venv/bin/python";
  std::error_code ignored;
  const std::string python = given != nullptr && *given != '\0'              ? given
                             : std::filesystem::exists(of_checkout, ignored) ? of_checkout.string()
                                                                             : "python3";
  // With -P, a file in the working folder cannot take the place of a package.
  return {python, "-P", "-m", module, attachment_path};
}

}  // namespace ipusim::sweep
