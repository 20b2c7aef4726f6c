// Quicksort: branches that cannot be predicted, and recursion.
#include "kernel.h"

enum { count = 2048 };
static uint32_t values[count];

static void sort(int low, int high) {
  while (low < high) {
    const uint32_t pivot = values[(low + high) / 2];
    int i = low, j = high;
    while (i <= j) {
      while (values[i] < pivot) ++i;
      while (values[j] > pivot) --j;
      if (i > j) break;
      const uint32_t kept = values[i];
      values[i++] = values[j];
      values[j--] = kept;
    }
    sort(low, j);
    low = i;
  }
}

static uint32_t run_round(uint32_t round) {
  for (int i = 0; i < count; ++i) values[i] = next_random();
  sort(0, count - 1);
  return values[round % count];
}
