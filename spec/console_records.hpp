#pragma once

#include <cstring>
#include <string_view>

#include "spec/host_memory.hpp"

namespace ipusim {

/// Calls `visit(file, text)` for each `write` call in what a console held.
template <typename Visit>
void for_each_console_record(std::string_view records, Visit visit) {
  while (records.size() >= sizeof(ConsoleRecord)) {
    ConsoleRecord record{};
    std::memcpy(&record, records.data(), sizeof(record));
    const std::string_view text = records.substr(sizeof(record), record.bytes);
    visit(record.file, text);
    records.remove_prefix(sizeof(record) + text.size());
  }
}

}  // namespace ipusim
