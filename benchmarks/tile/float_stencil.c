// Heat on a grid: loads, additions and stores.
#include "kernel.h"

enum { size = 48 };
static float grids[2][size][size];

static uint32_t run_round(uint32_t round) {
  for (int i = 0; round == 0 && i < size * size; ++i) grids[0][i / size][i % size] = next_fraction();
  for (int step = 0; step < 8; ++step) {
    float(*from)[size] = grids[step % 2], (*to)[size] = grids[1 - step % 2];
    for (int i = 1; i < size - 1; ++i) {
      for (int j = 1; j < size - 1; ++j) {
        to[i][j] = 0.2F * (from[i][j] + from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]) + 0.001F;
      }
    }
  }
  return bits_of(grids[0][size / 2][size / 2]);
}
