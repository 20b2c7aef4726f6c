// Rounds of add, rotate and xor on sixteen words: more live values than the host has registers.
#include "kernel.h"

static inline void mix(uint32_t* a, uint32_t* b, uint32_t* c, int distance) {
  *a += *b;
  *c ^= *a;
  *c = *c << distance | *c >> (32 - distance);
}

static inline void quarter(uint32_t* x, int a, int b, int c, int d) {
  mix(&x[a], &x[b], &x[d], 16);
  mix(&x[c], &x[d], &x[b], 12);
  mix(&x[a], &x[b], &x[d], 8);
  mix(&x[c], &x[d], &x[b], 7);
}

static uint32_t run_round(uint32_t round) {
  uint32_t x[16];
  for (int i = 0; i < 16; ++i) x[i] = next_random() + round;
  for (int pass = 0; pass < 1000; ++pass) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int turn = i / 4;
      quarter(x, i % 4, 4 + (i + turn) % 4, 8 + (i + 2 * turn) % 4, 12 + (i + 3 * turn) % 4);
    }
  }
  return x[0] ^ x[7];
}
