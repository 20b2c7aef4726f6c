// Gravity between bodies: square roots and divisions.
#include "kernel.h"

enum { count = 64 };
static float x[count], y[count], z[count];

static uint32_t run_round(uint32_t round) {
  for (int i = 0; i < count; ++i) {
    x[i] = next_fraction();
    y[i] = next_fraction();
    z[i] = next_fraction();
  }
  uint32_t sum = round;
  for (int i = 0; i < count; ++i) {
    float ax = 0, ay = 0, az = 0;
    for (int j = 0; j < count; ++j) {
      const float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
      const float square = dx * dx + dy * dy + dz * dz + 0.01F;
      const float pull = 1 / (square * __builtin_sqrtf(square));
      ax += dx * pull;
      ay += dy * pull;
      az += dz * pull;
    }
    sum += bits_of(ax + ay + az);
  }
  return sum;
}
