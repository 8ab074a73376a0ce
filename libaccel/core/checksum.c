#include "libaccel/core/checksum.h"

#include "libaccel/core/numbers.h"

#include <pthread.h>
#include <string.h>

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

/* XORs the two halves of a 128-bit product. */
static inline uint64_t mix(uint64_t a, uint64_t b)
{
    const unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Four independent hash chains are enough to run at the speed of memory. */
uint64_t hash_bytes(const void *data, size_t size, uint64_t seed)
{
    enum {
        CHAINS = 4,
        STEP_BYTES = CHAINS * 16,
        PREFETCH_BYTES = 1024
    };
    const char *bytes = data;
    const uint64_t key = random_bits(seed, CHAINS);
    uint64_t chains[CHAINS], words[2 * CHAINS] = {0}, hash = 0;
    for (int i = 0; i < CHAINS; i++)
        chains[i] = random_bits(seed, (uint64_t)i);
    for (; size >= STEP_BYTES; bytes += STEP_BYTES, size -= STEP_BYTES) {
        __builtin_prefetch(bytes + min((int64_t)size, PREFETCH_BYTES));
        for (size_t i = 0; i < CHAINS; i++) {
            uint64_t pair[2];
            memcpy(pair, bytes + i * sizeof pair, sizeof pair);
            chains[i] = mix(pair[0] ^ key, pair[1] ^ chains[i]);
        }
    }
    memcpy(words, bytes, size);
    for (int i = 0; i < CHAINS; i++)
        hash += mix(words[2 * i] ^ key, words[2 * i + 1] ^ chains[i]);
    return hash;
}
