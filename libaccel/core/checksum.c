#include "libaccel/core/checksum.h"

#include <pthread.h>

#define POLYNOMIAL 0xEDB88320U

enum {
    SLICES = 8
};

/* The slicing-by-8 tables: remainders[k][b] is the CRC of byte b followed by k zero bytes. */
static uint32_t remainders[SLICES][256];

static void fill_remainders(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int k = 0; k < SLICES; k++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? POLYNOMIAL : 0);
            remainders[k][byte] = crc;
        }
    }
}

uint32_t checksum(uint32_t crc, const uint8_t *bytes, size_t count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_remainders);
    crc = ~crc;
    for (; count >= SLICES; bytes += SLICES, count -= SLICES) {
        uint64_t rest = crc;
        crc = 0;
        for (int k = 0; k < SLICES; k++, rest >>= 8)
            crc ^= remainders[SLICES - 1 - k][(rest ^ bytes[k]) & 0xFF];
    }
    for (; count; bytes++, count--)
        crc = crc >> 8 ^ remainders[0][(crc ^ *bytes) & 0xFF];
    return ~crc;
}
