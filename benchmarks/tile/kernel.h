// What every kernel has: a start, a source of numbers, and a checksum as its output.
// The same file runs on a tile and under qemu-riscv32. ROUNDS is given when compiling.

#pragma once

#include <stdint.h>

/// Gives a value that depends on all its work.
static uint32_t run_round(uint32_t round);

static uint32_t random_state = 1;

static inline uint32_t next_random(void) {
  random_state ^= random_state << 13;
  random_state ^= random_state >> 17;
  return random_state ^= random_state << 5;
}

/// From 0 to 1.
static inline float next_fraction(void) { return (float)(next_random() >> 8) * 0x1p-24F; }

static inline uint32_t bits_of(float value) {
  uint32_t bits;
  __builtin_memcpy(&bits, &value, sizeof(bits));
  return bits;
}

static inline void system_call(uint32_t number, uint32_t first, const void* second, uint32_t third) {
  register uint32_t a0 __asm__("a0") = first;
  register const void* a1 __asm__("a1") = second;
  register uint32_t a2 __asm__("a2") = third;
  register uint32_t a7 __asm__("a7") = number;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
}

void _start(void) {
  uint32_t sum = 0;
  for (uint32_t round = 0; round < ROUNDS; ++round) sum = sum * 31 + run_round(round);
  char text[9];
  for (int i = 0; i < 8; ++i) text[i] = "0123456789abcdef"[sum >> (28 - 4 * i) & 15];
  text[8] = '\n';
  system_call(64, 1, text, sizeof(text));
  system_call(93, 0, 0, 0);
}
