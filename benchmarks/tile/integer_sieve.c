// The sieve of Eratosthenes: strided stores over 64 KiB.
#include "kernel.h"

enum { count = 65536 };
static uint8_t struck_in[count];

static uint32_t run_round(uint32_t round) {
  const uint8_t mark = (uint8_t)(round % 255 + 1);
  uint32_t primes = 0;
  for (uint32_t i = 2; i < count; ++i) {
    if (struck_in[i] == mark) continue;
    ++primes;
    for (uint32_t multiple = 2 * i; multiple < count; multiple += i) struck_in[multiple] = mark;
  }
  return primes;
}
