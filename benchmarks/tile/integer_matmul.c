// A product of 16-bit matrices: loads and multiplications in a tight loop.
#include "kernel.h"

enum { size = 32 };
static int16_t a[size][size], b[size][size];

static uint32_t run_round(uint32_t round) {
  for (int i = 0; i < size * size; ++i) {
    a[i / size][i % size] = (int16_t)(next_random() % 256);
    b[i / size][i % size] = (int16_t)((round + i) % 256);
  }
  uint32_t sum = 0;
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < size; ++j) {
      int32_t product = 0;
      for (int k = 0; k < size; ++k) product += a[i][k] * b[k][j];
      sum = sum * 3 + (uint32_t)product;
    }
  }
  return sum;
}
