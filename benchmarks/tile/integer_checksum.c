// A table-driven CRC: byte loads, in one chain of dependent operations.
#include "kernel.h"

static uint32_t table[256];
static uint8_t message[16384];

static uint32_t run_round(uint32_t round) {
  for (uint32_t i = 0; round == 0 && i < sizeof(message); ++i) {
    message[i] = (uint8_t)next_random();
    uint32_t entry = i % 256;
    for (int bit = 0; i < 256 && bit < 8; ++bit) entry = entry >> 1 ^ (entry & 1 ? 0xedb88320 : 0);
    if (i < 256) table[i] = entry;
  }
  uint32_t crc = round;
  for (uint32_t i = 0; i < sizeof(message); ++i) crc = crc >> 8 ^ table[(crc ^ message[i]) & 255];
  return crc;
}
