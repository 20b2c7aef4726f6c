#include "sim/rtl/verilated/hooks.hpp"

#include <verilated.h>

#include <array>
#include <cstdarg>
#include <utility>

namespace {

/// What a failed assertion, $error or $fatal printed just before its stop.
thread_local std::string complaint;

[[noreturn]] void stop(const char* file, int line, const std::string& what) {
  if (!complaint.empty()) throw ipusim::rtl::DesignStopped(std::exchange(complaint, {}));
  const bool has_place = file != nullptr && *file != '\0';
  throw ipusim::rtl::DesignStopped((has_place ? file + (':' + std::to_string(line)) + ": " : "") + what);
}

}  // namespace

int ipusim::rtl::print_for_design(const char* format, ...) {
  std::array<char, 8192> text{};
  va_list arguments;
  va_start(arguments, format);
  const int length = std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  const std::string_view line = text.data();
  for (const std::string_view mark : {"] %Error: ", "] %Fatal: "}) {
    if (const size_t at = line.find(mark); line.starts_with('[') && at != std::string_view::npos) {
      complaint = line.substr(at + mark.size());
      complaint.erase(complaint.find_last_not_of('\n') + 1);
      return length;
    }
  }
  std::fputs(text.data(), stderr);
  return length;
}

void vl_finish(const char* file, int line, const char* /*scope*/) { stop(file, line, "$finish"); }
void vl_stop(const char* file, int line, const char* /*scope*/) { stop(file, line, "$stop"); }
void vl_fatal(const char* file, int line, const char* /*scope*/, const char* message) { stop(file, line, message); }
