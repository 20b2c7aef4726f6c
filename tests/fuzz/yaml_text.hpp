#pragma once

#include <fmt/core.h>

#include <array>

#include "spec/machine/keys.hpp"
#include "tests/fuzz/harness.hpp"

namespace ipusim::fuzz {

/// Replaces a word with a number, a unit, a key or a piece of YAML's syntax. Or repeats or drops a line.
inline void mutate_yaml(std::string& text, Random& random) {
  static constexpr std::array words = {"KiB", "GiB",  "GHz",   "ps",  "s",  "TB/s", "Gb/s",  "1e30",  "1e-30",  "0.5",
                                       "nan", ".inf", "0x10",  "~",   "''", "[]",   "{}",    "&a ",   "*a",     "? ",
                                       "!t ", "|\n",  "\n---", "0:1", "..", "/",    "input", "small", "&a [*a]"};
  constexpr std::string_view gaps = " \n,[]{}:";
  const size_t at = random() % (text.size() + 1);
  const bool whole_line = random() % 4 == 0;
  const size_t begin = std::string_view(text).substr(0, at).find_last_of(whole_line ? "\n" : gaps) + 1;
  const size_t length = std::min(text.find_first_of(whole_line ? "\n" : gaps, at), text.size()) - begin;
  if (whole_line) {
    const std::string line = text.substr(begin, length);
    text.replace(begin, length + 1, random() % 2 == 0 ? "" : line + "\n" + line + "\n");
    return;
  }
  switch (random() % 4) {
    case 0: text.replace(begin, length, std::to_string(edge_value(random))); break;
    case 1: text.replace(begin, length, words[random() % words.size()]); break;
    case 2: text.replace(begin, length, machine_keys()[random() % machine_keys().size()].path); break;
    default: mutate_bytes(text, text.size() + 16);
  }
}

}  // namespace ipusim::fuzz
