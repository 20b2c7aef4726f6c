// A quantising filter on half-precision samples: Zfh, conversions, minima and maxima.
#include "kernel.h"

enum { count = 4096, taps = 8 };
static _Float16 samples[count + taps];

static uint32_t run_round(uint32_t round) {
  for (int i = 0; round == 0 && i < count + taps; ++i) samples[i] = (_Float16)(next_fraction() - 0.5F);
  const _Float16 gain = (_Float16)(float)(1 + round % 7);
  uint32_t sum = 0;
  for (int i = 0; i < count; ++i) {
    float total = 0;
    for (int k = 0; k < taps; ++k) total += (float)(_Float16)(samples[i + k] * gain);
    sum = sum * 3 + (uint32_t)(int32_t)__builtin_fmaxf(__builtin_fminf(100 * total, 127), -128);
  }
  return sum;
}
