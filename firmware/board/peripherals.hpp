#pragma once

// The board's registers, for C++ that runs on its controller.

#include "spec/isa/extension.hpp"
#include "spec/registers/board.hpp"

namespace ipusim::board {

inline volatile uint32_t* words_of(const Register& reg) {
  return reinterpret_cast<volatile uint32_t*>(isa::peripheral_base + reg.offset);
}

/// These two reach the low word.
inline uint32_t read(const Register& reg) { return words_of(reg)[0]; }
inline void write(const Register& reg, uint32_t value) { words_of(reg)[0] = value; }

/// All 64 bits.
inline void copy(const Register& from, const Register& to) {
  words_of(to)[0] = words_of(from)[0];
  words_of(to)[1] = words_of(from)[1];
}

}  // namespace ipusim::board
