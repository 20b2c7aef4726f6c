#include "support/internal_error.hpp"

#include <atomic>
#include <new>

namespace ipusim {
namespace {

std::atomic<int64_t> made = 0;

const char* text_of(const std::exception& cause) {
  return dynamic_cast<const std::bad_alloc*>(&cause) != nullptr ? "the host is out of memory" : cause.what();
}

}  // namespace

InternalError::InternalError(std::string_view step, const std::exception& cause)
    : Error("{}{}: {}", phrase, step, text_of(cause)) {
  ++made;
}

int64_t InternalError::count() { return made; }

}  // namespace ipusim
