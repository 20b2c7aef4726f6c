#include "support/error.hpp"

#include <array>
#include <cerrno>
#include <system_error>

namespace ipusim {

std::string_view name_of(RecoveryAction action) {
  static constexpr std::array names = {"IPU_RESET", "LINK_RESET", "PARTITION_RESET", "FULL_RESET"};
  return names.at(static_cast<size_t>(action));
}

std::string errno_text() { return std::generic_category().message(errno); }

}  // namespace ipusim
