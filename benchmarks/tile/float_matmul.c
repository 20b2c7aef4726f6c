// A matrix product: fused multiply-adds.
#include "kernel.h"

enum { size = 32 };
static float a[size][size], b[size][size];

static uint32_t run_round(uint32_t round) {
  for (int i = 0; i < size * size; ++i) {
    a[i / size][i % size] = next_fraction();
    b[i / size][i % size] = (float)(round % 64 + i);
  }
  uint32_t sum = 0;
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < size; ++j) {
      float product = 0;
      for (int k = 0; k < size; ++k) product += a[i][k] * b[k][j];
      sum = sum * 3 + bits_of(product);
    }
  }
  return sum;
}
