// The Mandelbrot set: a dependent chain, with a comparison in each pass.
#include "kernel.h"

static uint32_t run_round(uint32_t round) {
  uint32_t passes = round;
  for (int point = 0; point < 1000; ++point) {
    const float real = 3 * next_fraction() - 2, imaginary = 2 * next_fraction() - 1;
    float x = 0, y = 0;
    for (int left = 64; left > 0 && x * x + y * y < 4; --left, ++passes) {
      const float next_x = x * x - y * y + real;
      y = 2 * x * y + imaginary;
      x = next_x;
    }
  }
  return passes;
}
