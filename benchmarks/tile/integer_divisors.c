// Euclid's algorithm through calls: division, and returns.
#include "kernel.h"

__attribute__((noinline, disable_tail_calls)) static uint32_t greatest_divisor(uint32_t a, uint32_t b) {
  if (b == 0) return a;
  const volatile uint32_t result = greatest_divisor(b, a % b);
  return result;
}

static uint32_t run_round(uint32_t round) {
  uint32_t sum = round;
  for (int i = 0; i < 1000; ++i) sum += greatest_divisor(next_random(), next_random() >> 4);
  return sum;
}
